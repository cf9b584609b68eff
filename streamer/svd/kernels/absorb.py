"""One step of a tile's incremental SVD (Brand 2006), taken through the Gram matrix."""

import numpy as np

from streamer.svd.kernels import entry, kernel
from streamer.svd.kernels.directions import (
    MOST_SPREAD,
    ROUNDING,
    eigenvectors,
    follow,
    frame_noise,
    noise_edge,
    outside,
    with_row,
)
from streamer.svd.kernels.gather import gather
from streamer.svd.kernels.guard import flash, lone_pixel
from streamer.svd.kernels.products import aligned, copy_into, dot, gram, inner, odd_pitch, times
from streamer.svd.kernels.simd import LANES, load, store
from streamer.svd.kernels.stack import BAND, Stack, copy_band, mix, unstack
from streamer.svd.kernels.tile import BLOCK, ENERGY, FIELD_RANK, PROBES, ROUGHNESS, SPREAD, Tile, Tiles

_FEW_FRAMES = 16  # fewer cannot tell noise from signal by themselves
_LEAST_NOISE_DIRECTIONS = 6  # with fewer left in a block, they are the tail of the signal
_MOST_EVENTS = 4  # that the guards add in one block
_BUSY_RANK = 8


@entry
def absorb(
    tiles: Tiles,
    begin: int,
    end: int,
    addresses: np.ndarray,
    pixel_bytes: int,
    row_bytes: int,
    fixed_rank: int,
    field_turn: np.ndarray,
    memory: np.ndarray,
) -> tuple[np.ndarray, float, int]:
    """Let some tiles absorb the frames at `addresses`, whose rows are padded to whole vectors.

    Return their share of the field's Gram matrix, their noise energy in a frame (NaN if a pixel is not
    finite), and their highest rank. `memory` is scratch space, of at least `scratch_size`.
    """
    field = np.zeros((BLOCK + FIELD_RANK, BLOCK + FIELD_RANK), np.float32)
    noise, rank, frames = 0.0, 0, len(addresses)
    for first in range(begin, end, BAND):
        band = copy_band(tiles, first, min(first + BAND, end), addresses, pixel_bytes, row_bytes, memory)
        for index in range(first, first + len(band)):
            tile = tiles[index]
            upcoming = _flat_images(tiles[min(index + 1, end - 1)])  # another thread may be changing the rest
            centre = aligned(memory[band.size + LANES :], 1, tile.length)
            stack = Stack(band[index - first], pixel_bytes, centre, tile.images, upcoming)
            if not _absorb_stack(tile, stack, fixed_rank, memory[band.size + centre.size + 2 * LANES :]):
                return field, np.nan, 0
            noise += _add_to_field(tile, frames, field_turn, field)
            rank = max(rank, len(tile.images))
    return field, noise, rank


def scratch_size(tiles: int, pixels: int, rank: int) -> int:
    """Return the float32 numbers that `absorb` needs for so many tiles, padded pixels and images."""
    return ((min(tiles, BAND) + 1) * BLOCK + rank + 3) * (pixels + 2 * LANES)


@kernel
def _flat_images(tile: Tile) -> np.ndarray:
    """Return the addresses of all that a step touches of a tile. It has left the cache since the last."""
    images, probe = tile.images, tile.probes[len(tile.turns) % PROBES]
    sketch = tile.sketch[tile.frames :].ravel()
    parts = tile.mean, tile.segment_mean, tile.peak, tile.leftover, tile.kept[0], probe, sketch
    addresses = np.empty(len(parts) + len(images), np.intp)
    for index, part in enumerate(parts):
        addresses[index] = part.ctypes.data
    for k in range(len(images)):
        addresses[len(parts) + k] = images[k].ctypes.data
    return addresses


@kernel
def _absorb_stack(tile: Tile, stack: Stack, fixed_rank: int, memory: np.ndarray) -> bool:
    """Return False, half-way, if a pixel is not finite."""
    frames, size = len(stack.raw), len(stack.raw) + len(stack.images)
    binned = aligned(memory, size + 1, odd_pitch(tile.length // 4))
    sketch, checker = gather(tile, stack, binned)
    rows, length = binned[:size], tile.length // 4
    fine = _needs_full_resolution(tile, rows[frames:])
    if fine:
        rows, length = aligned(memory, size, odd_pitch(tile.length)), tile.length
        unstack(stack, rows)
    products = gram(rows, length)
    if not np.isfinite(np.trace(products)):
        return False
    _step(tile, stack, products, fine, sketch, checker, fixed_rank)
    return True


@kernel
def _step(
    tile: Tile,
    stack: Stack,
    products: np.ndarray,
    fine: bool,
    sketch: np.ndarray,
    checker: np.ndarray,
    fixed_rank: int,
) -> None:
    """Absorb the gathered frames."""
    frames, size, area = len(checker), len(products), tile.height * tile.width
    pixels = area if fine else -(-tile.height // 2) * -(-tile.width // 2)
    habits = tile.habits[int(fine)]
    if habits[SPREAD] == 0:
        habits[ENERGY], habits[ROUGHNESS], habits[SPREAD] = pixels, np.inf, MOST_SPREAD
    noise = _noise_energies(tile, products, checker, pixels, habits)
    directions = _choose(tile, products, noise, pixels, habits, fixed_rank)

    shares = (noise + 1e-60) * (1 / (noise.mean() + 1e-60))
    row_shares = np.ones(size)
    copy_into(row_shares.reshape(1, -1), shares.reshape(1, -1))
    for k in range(size - frames):
        row_shares[frames + k] = max(tile.image_noise[k, k] * habits[ENERGY] / (noise.mean() + 1e-60), 1)
    for events in range(_MOST_EVENTS + 1):
        turn = directions.astype(np.float32)
        images, energy = mix(_with_probe(turn, frames), stack)
        freedom = size - (tile.count == 0) - len(turn)
        if fixed_rank or events == _MOST_EVENTS or freedom < 0.5 or energy.sum() <= 1e-10 * products[0, 0]:
            break
        residual = sketch[:size] - times(turn.T, times(turn, sketch[:size]))
        event = flash(tile, residual, energy, row_shares * (1 / freedom))
        if len(event) == 0:
            event = lone_pixel(tile, stack, turn, images, energy)
        if len(event) == 0:
            break
        directions = with_row(directions, event)

    variance = min(tile.variance, noise.mean() / habits[ENERGY])
    if freedom > min(4, frames / 2):
        variance = min(energy.sum() / (freedom * area), 4 * noise.mean() / pixels)
        habits[ENERGY] = noise.mean() / variance if variance > 0 else pixels
    elif fixed_rank:
        variance = noise.mean() / habits[ENERGY]
    left = np.empty(size)
    for t, row in enumerate(outside(products, directions)):
        left[t] = abs(row[t]) + 1e-60
    left *= energy.sum() / area / left.sum()
    levels, sums = tile.levels[tile.frames :], tile.sketch[tile.frames :]
    for t in range(frames):
        levels[t, 0], levels[t, 1] = variance * shares[t], left[t]
        for cell in range(sketch.shape[1]):
            sums[t, cell] = sketch[t, cell] + sketch[size, cell]
    probe, leftover = tile.probes[len(tile.turns) % PROBES], tile.leftover
    for p in range(len(probe)):
        probe[p] += images[len(turn), p]
        leftover[p] += energy[p]
    tile.image_noise = directions @ _noise_matrix(tile, shares * variance, 1.0) @ directions.T
    tile.images, tile.variance = images[:-1], variance
    tile.energies = np.empty(len(turn), np.float32)
    for k in range(len(turn)):
        tile.energies[k] = dot(images[k, : tile.length], images[k, : tile.length])
    tile.freedom += max(freedom, 0)
    tile.turns.append(turn)
    tile.count += frames
    tile.frames += frames


@kernel
def _needs_full_resolution(tile: Tile, binned_images: np.ndarray) -> bool:
    """Binning 2×2 is four times cheaper and twice as keen, unless the signal lies in the finest detail."""
    pixels = tile.height * tile.width
    if pixels < 2048 or tile.count == 0:
        return True
    binned_noise = tile.habits[0, ENERGY] or pixels / 4
    loss, length = 0.0, tile.length // 4
    for k in range(len(binned_images)):
        noise = tile.image_noise[k, k]
        whole = tile.energies[k] - noise * pixels
        coarse = dot(binned_images[k, :length], binned_images[k, :length]) - noise * binned_noise
        if whole - coarse > noise * pixels:
            loss += whole / max(coarse, whole / 100) - 1
    return loss > 0.3 * len(binned_images)


@kernel
def _noise_energies(
    tile: Tile, products: np.ndarray, checker: np.ndarray, pixels: int, habits: np.ndarray
) -> np.ndarray:
    """Return each frame's noise energy. Shot noise makes it differ from frame to frame.

    What no other frame shows looks like noise in time, so the finest spatial detail sets a limit.
    """
    frames = len(checker)
    if (tile.count == 0 and frames < _FEW_FRAMES) or pixels < len(products) + 8:
        return np.zeros(frames)
    if tile.count == 0:
        products = products + np.trace(products) / frames**2  # fill the direction that centring emptied
    known = np.isfinite(habits[ROUGHNESS])
    noise = frame_noise(products, frames, pixels, habits[SPREAD] if known else 1.0)
    usual = tile.variance * habits[ENERGY]
    if frames >= _FEW_FRAMES:
        usual = np.median(noise)
        roughness = max(usual / (np.median(checker) + 1e-60), 4 * pixels / (tile.height * tile.width))
        habits[ROUGHNESS] = min(roughness, 1.1 * habits[ROUGHNESS])
    for t in range(frames):
        noise[t] = min(noise[t], 4 * usual)
        if np.isfinite(habits[ROUGHNESS]) and min(tile.height, tile.width) >= _FEW_FRAMES:
            noise[t] = min(noise[t], 1.25 * habits[ROUGHNESS] * checker[t])
    return noise


@kernel
def _noise_matrix(tile: Tile, of_frames: np.ndarray, scale_of_images: float) -> np.ndarray:
    frames = len(of_frames)
    size = frames + len(tile.images)
    matrix = np.full((size, size), -of_frames.mean() / frames if tile.count == 0 else 0.0)
    for t in range(frames):
        matrix[t, t] += of_frames[t]
    copy_into(matrix[frames:, frames:], tile.image_noise * scale_of_images)
    return matrix


@kernel
def _choose(
    tile: Tile, products: np.ndarray, noise: np.ndarray, pixels: int, habits: np.ndarray, fixed_rank: int
) -> np.ndarray:
    """Return the directions to keep, (new k, frames + old k)."""
    frames, size = len(noise), len(products)
    if fixed_rank:
        return eigenvectors(products)[1][
            : min(fixed_rank, size - (tile.count == 0), tile.height * tile.width)
        ]
    signal = products - _noise_matrix(tile, noise, habits[ENERGY])
    energy = np.sqrt(dot(noise, noise) / frames)

    # A faint image that the block does not show sits this step out. Following the noise would wear it away.
    strong = 8 * noise_edge(energy, BLOCK, pixels / habits[SPREAD])
    chance = (frames + 4 * np.sqrt(2 * frames)) * energy * habits[SPREAD] / pixels
    order, awake, asleep = np.empty(size, np.intp), 0, 0
    for i in range(size):
        coupling = products[i, :frames]
        if i < frames or signal[i, i] > strong or dot(coupling, coupling) > chance * products[i, i]:
            order[awake], awake = i, awake + 1
        else:
            asleep += 1
            order[size - asleep] = i
    part, products_awake = np.empty((awake, awake)), np.empty((awake, awake))
    for i in range(awake):
        for j in range(awake):
            part[i, j], products_awake[i, j] = signal[order[i], order[j]], products[order[i], order[j]]

    floor = 1e-60
    for t in range(frames):
        floor = max(floor, 2 * ROUNDING * products[t, t])
    # A busy tile, as under a sharp wavefront, has more components that only many blocks together show.
    spares = min(2, (awake - frames) // 4 - asleep) if awake - frames >= _BUSY_RANK else 0
    most_spread = min(1.3 * habits[SPREAD], MOST_SPREAD)
    found, spread = follow(part, frames, energy, pixels, most_spread, floor, spares)
    if frames >= _FEW_FRAMES:
        habits[SPREAD] = spread
        most = min(awake - (tile.count == 0), tile.height * tile.width)
        if len(found) > awake - _LEAST_NOISE_DIRECTIONS:
            found = eigenvectors(products_awake)[1][:most]
    directions = np.zeros((len(found) + asleep, size))
    for k in range(len(found)):
        for i in range(awake):
            directions[k, order[i]] = found[k, i]
    for k in range(asleep):
        directions[len(found) + k, order[size - 1 - k]] = 1
    return directions


@kernel
def _with_probe(turn: np.ndarray, frames: int) -> np.ndarray:
    """Add the weights that give the leftover at the highest temporal frequency, where signal is least."""
    weights = np.zeros((len(turn) + 1, turn.shape[1]), np.float32)
    copy_into(weights, turn)
    for t in range(frames):
        weights[-1, t] = 1 - 2 * (t % 2)
    copy_into(weights[-1:], weights[-1:] - times(inner(weights[-1:], turn), turn))
    return weights


@kernel
def _add_to_field(tile: Tile, frames: int, field_turn: np.ndarray, field: np.ndarray) -> float:
    """Turn the tile's rows of the field basis with its own, and add its share to the field's Gram matrix.

    Return its share of a frame's noise energy.
    """
    turn, images, kept = tile.turns[-1], tile.images, tile.kept
    overlap = np.zeros((len(turn), BLOCK + FIELD_RANK), np.float32)
    copy_into(overlap, turn[:, :frames])
    copy_into(overlap[:, BLOCK:], times(turn[:, frames:], times(tile.overlap, field_turn)))
    tile.overlap = overlap
    own = np.empty_like(images)
    for k in range(len(images)):
        for x in range(0, tile.length, LANES):
            store(own, k, x, load(images, k, x) * load(kept, 0, x))
    area = dot(kept[0], kept[0])
    share = times(overlap.T, times(gram(own, tile.length) - tile.image_noise * area, overlap))
    total, flat = field.ravel(), share.ravel()
    for i in range(len(flat)):
        total[i] += flat[i]
    return tile.variance * area
