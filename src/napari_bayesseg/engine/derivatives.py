"""The local shape of a smoothed image, within each plane."""

import numpy as np

from .jit import kernel

f32 = np.float32


def derivatives(
    level: np.ndarray, finer: np.ndarray, faint: float
) -> tuple[np.ndarray, np.ndarray]:
    """What each pixel of `level` (z, y, x) shows on its own, and what is averaged over windows.

    Returns
    -------
    shape : the Hessian's larger and smaller eigenvalue, and the root of the slope plus `faint`
    products : the size of the detail by which `finer` differs, the depth of a valley, the height
        of a ridge, and the gradient's products yy, xx and xy, as means of 2 x 2 pixels
    """
    depth, height, width = level.shape
    shape = np.empty((3, *level.shape), f32)
    products = np.empty((6, depth, (height + 1) // 2, (width + 1) // 2), f32)
    _derivatives(
        np.ascontiguousarray(level), np.ascontiguousarray(finer), f32(faint), shape, products
    )
    return shape, products


@kernel
def _derivatives(
    level: np.ndarray, finer: np.ndarray, faint: f32, shape: np.ndarray, products: np.ndarray
) -> None:
    depth, height, width = level.shape
    rows, half = np.empty((3, width + 2), np.float32), f32(0.5)
    up, here, down = rows[0], rows[1], rows[2]
    pair = np.empty((2, 6, width + 1), np.float32)  # the products of an even and an odd row
    for z in range(depth):
        for y in range(height):
            for i in range(3):
                source, row = level[z, min(max(y + i - 1, 0), height - 1)], rows[i, 1:]
                for x in range(width):
                    row[x] = source[x]
                rows[i, 0], rows[i, -1] = source[0], source[-1]
            larger, smaller, slope = shape[0, z, y], shape[1, z, y], shape[2, z, y]
            for x in range(width):
                yy = up[x + 1] + down[x + 1] - f32(2) * here[x + 1]
                xx = here[x] + here[x + 2] - f32(2) * here[x + 1]
                xy = half * half * (up[x] + down[x + 2] - up[x + 2] - down[x])
                radius = np.sqrt((half * (yy - xx)) ** 2 + xy * xy)
                larger[x], smaller[x] = half * (yy + xx) + radius, half * (yy + xx) - radius
            yys, xxs, xys = pair[y % 2, 3], pair[y % 2, 4], pair[y % 2, 5]
            for x in range(width):
                gy, gx = half * (down[x + 1] - up[x + 1]), half * (here[x + 2] - here[x])
                yys[x], xxs[x], xys[x] = gy * gy, gx * gx, gy * gx
            detail, valley, ridge = pair[y % 2, 0], pair[y % 2, 1], pair[y % 2, 2]
            sharper = finer[z, y]
            for x in range(width):
                slope[x] = np.sqrt(np.sqrt(yys[x] + xxs[x]) + faint)
                detail[x] = abs(sharper[x] - here[x + 1])
            for x in range(width):
                valley[x] = larger[x] if larger[x] > 0 else f32(0)
                ridge[x] = -smaller[x] if smaller[x] < 0 else f32(0)
            for k in range(6 if y % 2 or y == height - 1 else 0):
                even, odd, out = pair[0, k], pair[y % 2, k], products[k, z, y // 2]
                even[width], odd[width] = even[width - 1], odd[width - 1]
                for x in range(len(out)):
                    left, right = even[2 * x] + odd[2 * x], even[2 * x + 1] + odd[2 * x + 1]
                    out[x] = half * half * (left + right)
