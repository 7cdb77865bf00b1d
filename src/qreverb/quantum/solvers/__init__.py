"""Ways to evolve a quantum state through the holds of its inputs.

Oscillators take the first of these evolutions that fits:

coherent
    Linear modes with a cold bath and no fixed cutoff, exactly.
mean_field, cumulants
    An ``approximation`` that was asked for. Both take the steps of ``runge_kutta``.
truncation
    All others, on the Lindblad solver, if ``occupation`` finds room. With no fixed cutoff,
    ``growth`` enlarges the space as its ``edges`` fill, or changes to the ``moving_frame``, whose
    kernels are ``moving_steps``.

Qubits, spins and an ``OpenSystem`` take:

closed
    With a reset, and no drives or jumps. It multiplies matrices, in ``sectors``, ``kraus`` and
    ``heisenberg``.
interrupted
    With any other reset, or a weak measurement. In between, it runs the next.
fixed_space
    All others, on the Lindblad solver or, in long runs of up to four states, ``tabulated``.

``relaxation`` finds the memory times of both families. Below them lie two solvers:

lindblad
    A density matrix. It cuts each hold into ``pieces`` by the rates from ``spectra``, and sums a
    ``faber`` series of the ``liouvillian`` over each. The operators are laid out as ``bands``, and
    multiplied in ``tile_matrices``.
trajectories
    Kets, for the shots of a device that goes on after it is read. ``unraveling`` takes turns
    between the ``drift`` and the ``outcomes``, at the ``pace`` of the state and on the ``shells``
    that it fills. Kets are laid out by an ``arrangement``, and multiplied in ``ket_lanes``. Resets
    and weak readings act on them in ``collapse``.

Both compute on the vector types of ``core.tiles``.
"""
