"""Reading arrays, tables and a lab's records. Each name loads on first use."""

import lazy_loader

# Users find every reader here, also those that ``lab`` builds on this package.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    "qreverb",
    submod_attrs={
        "files.arrays": ["read_array", "read_states"],
        "files.labels": ["read_labels"],
        "files.tables": ["read_table"],
        "files.text": ["follow_table"],
        "lab.counts": ["photon_probabilities"],
        "lab.features": ["read_features"],
        "lab.homodyne": ["homodyne_covariances"],
    },
)
