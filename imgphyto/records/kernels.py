"""How the numba kernels are compiled."""

import numba

# Cached on disk, so only the very first run compiles. Division follows IEEE and raises nothing,
# which lets loops vectorise.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy")

# For finite input only: the compiler may reorder sums and assume that nothing is NaN.
fast_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
