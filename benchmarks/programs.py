"""Ordinary NumPy programs. Each is one source, and takes the module that it is to call `np`."""


def stencil_step(u):
    u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def stencil(np, side, steps, step=stencil_step):
    u = np.zeros((side, side))
    u[0] = 1
    for _ in range(steps):
        step(u)
    return u.sum()


def k_means(np, points, clusters=16, steps=5):
    centres = points[:clusters].copy()
    for _ in range(steps):
        nearest = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)
        centres = np.array([points[nearest == k].mean(axis=0) for k in range(clusters)])
    return centres


def n_body(np, positions, masses, steps=3, dt=1e-3):
    positions, velocities = positions.copy(), np.zeros_like(positions)
    for _ in range(steps):
        apart = positions[None, :, :] - positions[:, None, :]
        pull = masses / ((apart**2).sum(axis=-1) + 0.01) ** 1.5
        velocities += dt * (apart * pull[:, :, None]).sum(axis=1)
        positions += dt * velocities
    return positions


def monte_carlo(np, paths=200_000, steps=20):
    """The price of an Asian call option."""
    rng, dt = np.random.default_rng(0), 1 / steps
    price, total = np.full(paths, 100.0), np.zeros(paths)
    for _ in range(steps):
        price *= np.exp(0.03 * dt + 0.2 * dt**0.5 * rng.standard_normal(paths))
        total += price
    return np.maximum(total / steps - 100, 0).mean()


def mandelbrot(np, side=512, steps=20):
    y, x = np.ogrid[-1.2 : 1.2 : side * 1j, -2 : 0.6 : side * 1j]
    c = x + 1j * y
    z, counts = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for _ in range(steps):
        inside = np.abs(z) < 2
        z = np.where(inside, z * z + c, z)
        counts += inside
    return counts.mean()


def spectrogram(np, signal, width=256):
    """The median power at each frequency of a signal with gaps."""
    filled = np.nan_to_num(signal - np.nanmean(signal))
    frames = np.lib.stride_tricks.sliding_window_view(filled, width)[:: width // 2] * np.hanning(width)
    return np.median(np.abs(np.fft.rfft(frames)) ** 2, axis=0)


def masked_write(np, u):
    for _ in range(10):
        u[u > 2] = 3
    return u[0]


def roll(np, u):
    for _ in range(10):
        u = np.roll(u, 1, axis=1)
    return u[0]


def inner_products(np, a):
    return [np.einsum("ijk,ijk->ij", a, a) for _ in range(10)][-1][0]
