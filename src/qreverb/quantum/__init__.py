"""Driven quantum systems. Each is an evolution, read by an instrument.

``system`` joins the two. An ``evolution`` is the average over all outcomes, and those are in
``solvers``. The ``instruments`` draw outcomes: from the ``laws`` of fresh repetitions, or by
following single ``copies``. ``oscillators`` and ``finite`` choose both for their systems.

Some words have a narrow sense here:

hold
    The time for which one input lasts. A *window* is the time between two samples.
width
    The number of columns of the inputs. One column moves every drive.
monitor
    The argument that says how a device is read: ``monitors`` has the detectors that watch all the
    time, and ``protocols`` the others.
channel
    A jump operator that is measured. Each of a detector's *ports* sees one, and gives one feature.
readout
    A sparse matrix M that gives the means Re(M vec ρ). It is not a model's trained readout.
kept
    What an instrument carries from step to step, in the state.
"""
