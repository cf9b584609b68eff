"""One step of a tile's incremental SVD (Brand 2006), taken through the Gram matrix."""

import numpy as np

from streamer.svd.kernels import entry, kernel
from streamer.svd.kernels.directions import ROUNDING, eigenvectors, follow, frame_noise, noise_edge, outside, with_row
from streamer.svd.kernels.gather import bin_rows, binned_length, gather
from streamer.svd.kernels.guard import flash, lone_pixel
from streamer.svd.kernels.products import aligned_rows, copy_into, dot, gram, leftover_energy, mix
from streamer.svd.kernels.tile import BLOCK, ENERGY, FIELD_RANK, PROBES, ROUGHNESS, SPREAD, Tile, Tiles

_FEW_FRAMES = 16  # fewer cannot tell noise from signal by themselves
_MOST_SPREAD = 16.0
_MOST_EVENTS = 4  # that the guards add in one block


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
) -> tuple[np.ndarray, float, int]:
    """Let some tiles absorb the frames at `addresses`, whose rows are padded to whole vectors and pairs.

    Return their share of the field's Gram matrix, their noise energy in a frame (NaN if a pixel is not
    finite), and their highest rank.
    """
    rank = length = 0
    for index in range(begin, end):
        rank, length = max(rank, len(tiles[index].images)), max(length, tiles[index].length)
    rows, binned = aligned_rows(BLOCK + 1 + rank, length), aligned_rows(BLOCK + 1 + rank, length // 2)
    field = np.zeros((BLOCK + FIELD_RANK, BLOCK + FIELD_RANK), np.float32)
    noise, rank = 0.0, 0
    for index in range(begin, end):
        tile = tiles[index]
        gather(tile, addresses, pixel_bytes, row_bytes, rows)
        if not _step(tile, len(addresses), rows, binned, fixed_rank):
            return field, np.nan, 0
        field += _share_of_field(tile, len(addresses), field_turn)
        noise, rank = noise + tile.variance * tile.height * tile.width, max(rank, len(tile.images))
    return field, noise, rank


@kernel
def _step(tile: Tile, frames: int, rows: np.ndarray, binned: np.ndarray, fixed_rank: int) -> bool:
    """Absorb the gathered frames; return whether they were finite."""
    centre = bin_rows(tile, rows[frames : frames + 1], binned)[0]
    size = frames + len(tile.images)
    rows, binned = rows[:size], binned[:size]
    copy_into(rows[frames:], tile.images)
    sketch, checker = bin_rows(tile, rows, binned)
    fine = _needs_full_resolution(tile, binned[frames:])
    pixels = tile.height * tile.width if fine else -(-tile.height // 2) * -(-tile.width // 2)
    products = gram(rows, tile.length) if fine else gram(binned, binned_length(tile))
    if not np.isfinite(products.sum()):
        return False

    habits = tile.habits[int(fine)]
    if habits[SPREAD] == 0:
        habits[ENERGY], habits[ROUGHNESS], habits[SPREAD] = pixels, np.inf, _MOST_SPREAD
    noise = _noise_energies(tile, products, checker[:frames], pixels, habits)
    directions = _choose(tile, products, noise, pixels, habits, fixed_rank)

    shares = (noise + 1e-60) * (1 / (noise.mean() + 1e-60))
    for events in range(_MOST_EVENTS + 1):
        turn = directions.astype(np.float32)
        images = mix(turn, rows, tile.length)
        energy = leftover_energy(turn, images, rows[:frames], tile.length)
        freedom = frames - (tile.count == 0) - (directions[:, :frames] ** 2).sum()
        if fixed_rank or events == _MOST_EVENTS or freedom < 0.5 or energy.sum() <= 1e-10 * np.trace(products):
            break
        event = flash(tile, sketch[:frames] - (turn.T @ (turn @ sketch))[:frames], energy, shares * (1 / freedom))
        if len(event) == 0:
            event = lone_pixel(tile, rows[:frames], turn, images, energy)
        if len(event) == 0:
            break
        directions = with_row(directions, event)

    variance = noise.mean() / habits[ENERGY]
    if freedom > 4:
        variance = min(energy.sum() / (freedom * tile.height * tile.width), 4 * noise.mean() / pixels)
        habits[ENERGY] = noise.mean() / variance if variance > 0 else pixels
    rest = outside(products, directions)
    for t in range(frames):
        tile.levels[tile.frames + t, 0] = variance * shares[t]
        tile.levels[tile.frames + t, 1] = max(rest[t, t], 0) / (np.trace(rest) + 1e-60) * energy.sum()
    copy_into(tile.sketch[tile.frames :], sketch[:frames] + centre)
    _add_probe(tile, rows, frames, directions)
    tile.image_noise = directions @ _noise_matrix(tile, shares * variance, 1.0) @ directions.T
    tile.images, tile.image_gram, tile.variance = images, gram(images, tile.length), variance
    tile.leftover += energy
    tile.freedom += max(freedom, 0)
    tile.turns.append(turn)
    tile.count += frames
    tile.frames += frames
    return True


@kernel
def _needs_full_resolution(tile: Tile, binned_images: np.ndarray) -> bool:
    """Binning 2×2 is four times cheaper and twice as keen, unless the signal lies in the finest detail."""
    pixels = tile.height * tile.width
    if pixels < 2048 or tile.count == 0:
        return True
    binned_noise = tile.habits[0, ENERGY] or pixels / 4
    loss, length = 0.0, binned_length(tile)
    for k in range(len(binned_images)):
        noise = tile.image_noise[k, k]
        whole = tile.image_gram[k, k] - noise * pixels
        coarse = dot(binned_images[k, :length], binned_images[k, :length]) - noise * binned_noise
        if whole - coarse > noise * pixels:
            loss += whole / max(coarse, whole / 100) - 1
    return loss > 0.3 * len(binned_images)


@kernel
def _noise_energies(tile: Tile, products: np.ndarray, checker: np.ndarray, pixels: int, habits: np.ndarray) -> np.ndarray:
    """Return each frame's noise energy. Shot noise makes it differ from frame to frame.

    What no other frame shows looks like noise in time, so the finest spatial detail sets a limit.
    """
    frames = len(checker)
    if (tile.count == 0 and frames < _FEW_FRAMES) or pixels < len(products) + 8:
        return np.zeros(frames)
    if tile.count == 0:
        products = products + np.trace(products) / frames**2  # fill the direction that centring emptied
    known = np.isfinite(habits[ROUGHNESS])
    noise = frame_noise(products, frames, pixels / habits[SPREAD] if known else pixels)
    usual = tile.variance * habits[ENERGY]
    if frames >= _FEW_FRAMES:
        usual = np.median(noise)
        roughness = max(usual / (np.median(checker) + 1e-60), 4 * pixels / (tile.height * tile.width))
        habits[ROUGHNESS] = min(roughness, 1.3 * habits[ROUGHNESS])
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
        return eigenvectors(products)[1][: min(fixed_rank, size - (tile.count == 0), tile.height * tile.width)]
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
    part = np.empty((awake, awake))
    for i in range(awake):
        for j in range(awake):
            part[i, j] = signal[order[i], order[j]]

    floor = 1e-60
    for t in range(frames):
        floor = max(floor, 2 * ROUNDING * products[t, t])
    found, spread = follow(part, frames, energy, pixels, min(1.3 * habits[SPREAD], _MOST_SPREAD), floor)
    if frames >= _FEW_FRAMES:
        habits[SPREAD] = spread
    directions = np.zeros((len(found) + asleep, size))
    for k in range(len(found)):
        for i in range(awake):
            directions[k, order[i]] = found[k, i]
    for k in range(asleep):
        directions[len(found) + k, order[size - 1 - k]] = 1
    return directions


@kernel
def _add_probe(tile: Tile, rows: np.ndarray, frames: int, directions: np.ndarray) -> None:
    """Add to one of the probes the leftover at the highest temporal frequency, where signal is least."""
    weights = np.zeros((1, len(rows)))
    for t in range(frames):
        weights[0, t] = 1 - 2 * (t % 2)
    weights = weights - (weights @ directions.T) @ directions
    probe, image = tile.probes[len(tile.turns) % PROBES], mix(weights.astype(np.float32), rows, tile.length)[0]
    for p in range(len(probe)):
        probe[p] += image[p]


@kernel
def _share_of_field(tile: Tile, frames: int, field_turn: np.ndarray) -> np.ndarray:
    """Turn the tile's rows of the field basis with its own, and return its share of the field's Gram matrix."""
    turn = tile.turns[-1]
    overlap = np.zeros((len(turn), BLOCK + FIELD_RANK), np.float32)
    copy_into(overlap, turn[:, :frames])
    copy_into(overlap[:, BLOCK:], turn[:, frames:].copy() @ (tile.overlap @ field_turn))
    tile.overlap = overlap
    signal = (tile.image_gram - tile.image_noise * (tile.height * tile.width)).astype(np.float32)
    return overlap.T @ (signal @ overlap)
