"""Training throughput, loader included, beside a plain float32 loop with the paper's Pillow pipeline.

python benchmarks/training_speed.py BUILD [--models crnn,trba] [--batch 128] [--steps 3] [--loader-only]

Both sides train the same layers on the same samples, with the same number of loader workers. Each runs in a
fresh process, takes a step to warm up, and counts its quickest round. stcurate runs in float32, and
also in the device's half precision if it has one. Then the work that each loader leaves on the host is timed
on one core. Exits 1 below twice the plain loop's speed, or five times that of its loader.
"""

import argparse
import io
import multiprocessing
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from machine import cpu_name
from PIL import Image, ImageFilter
from torch.utils.data import DataLoader, Dataset, RandomSampler

from stcurate.networks import hardware
from stcurate.training import config, methods, models
from stcurate.training.batches import BatchSource
from stcurate.training.learner import Learner
from stcurate.training.selection import TrainingData

FOREVER = 1_000_000
TRAINING_TARGET, LOADER_TARGET = 2, 5


class PillowCrops(Dataset):
    def __init__(self, sets, model):
        self.records = [(subset.reader, index) for subset in sets for index in subset.indices.tolist()]
        self.model = model

    def __len__(self):
        return len(self.records)

    def __getitem__(self, position):
        reader, index = self.records[position]
        image = Image.open(io.BytesIO(reader.image(index))).convert("RGB")
        if self.model == "trba" and random.random() < 0.5:
            image = image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 5)))
        ratio = random.uniform(0.99 if self.model == "trba" else 0.9, 1)
        width, height = max(1, int(image.width * ratio)), max(1, int(image.height * ratio))
        x, y = random.randint(0, image.width - width), random.randint(0, image.height - height)
        image = image.crop((x, y, x + width, y + height))
        if self.model == "crnn":
            image = image.rotate(random.uniform(-15, 15), Image.Resampling.BICUBIC, expand=True)
        pixels = torch.from_numpy(np.array(image.resize((100, 32), Image.Resampling.BICUBIC)))
        return pixels.permute(2, 0, 1).contiguous().float().div(255).sub(0.5).div(0.5), reader.label(index)


def prepare(build, name, batch):
    settings = config.load(f"{name}-aug", {"batch": batch})
    data = TrainingData(build, settings)
    return settings, data.train, models.make(settings, data.alphabet())


def plain_steps(settings, sets, model, on):
    torch.backends.cudnn.benchmark = True
    optimiser = torch.optim.Adam(model.to(on.device).parameters(), settings.rate)
    crops = PillowCrops(sets, settings.model)
    sampler = RandomSampler(crops, replacement=True, num_samples=FOREVER * settings.batch)
    pinned = on.device.type == "cuda"
    for images, labels in DataLoader(
        crops, settings.batch, sampler=sampler, num_workers=on.workers, pin_memory=pinned
    ):
        targets = model.targets([*labels, "x" * 25], on.device)[:-1]  # always 26 steps, as in the reference
        maps = model.features(model.rectify(images.to(on.device)).contiguous())
        logits = model.decode(model.sequence(maps.mean(2).transpose(1, 2)), targets)
        total, count = model.loss(logits, targets)
        loss = total / count
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimiser.step()
        yield loss


def our_steps(settings, sets, model, on):
    method = methods.Supervised(model, settings)
    learner = Learner(method, settings, on)
    source = BatchSource(sets, method.labelled, on, (0,), settings.batch)
    with on.tuned_for_training():
        for step, batch in enumerate(source.batches(range(FOREVER))):
            yield learner.step([batch], step, settings.rate)


def _time_loop(loop, build, name, batch, on, steps, rounds, clock):
    losses, seconds = loop(*prepare(build, name, batch), on), []
    for count in [steps if on.device.type == "cuda" else 1, *[steps] * rounds]:
        start = clock()
        list(islice(losses, count))[-1].item()  # waits for the device
        seconds.append(clock() - start)
    return steps * batch / min(seconds[1:])


def training_speed(loop, build, name, batch, on, steps, rounds, clock):
    """Return a loop's images a second, measured in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time_loop, loop, build, name, batch, on, steps, rounds, clock).result()


def loader_speeds(build, name, batch):
    """Return images a second of host work on one core: Pillow's, and ours in the first and later epochs."""
    torch.set_num_threads(1)
    settings, sets, model = prepare(build, name, batch)
    crops = PillowCrops(sets, name)
    steps = max(len(crops) // batch, 1)
    views = methods.Supervised(model, settings).labelled
    source = BatchSource(sets, views, hardware.choose("cpu", workers=0), (0,), batch)
    ours = source.decoded(range(FOREVER))

    def speed(batches):
        start = time.process_time()
        for _ in islice(batches, steps):
            pass
        return steps * batch / (time.process_time() - start)

    pillow, first = speed(DataLoader(crops, batch, shuffle=True)), speed(ours)
    next(ours)  # the rest of the first epoch
    return pillow, first, speed(ours), speed(source.batches(range(FOREVER)))


def device_name(device):
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return cpu_name()


def compare_training(build, name, batch, on, steps, rounds, clock=time.perf_counter):
    """Print both loops' speeds, and return the smallest ratio."""
    full = replace(on, dtype=torch.float32)
    plain, ratios = training_speed(plain_steps, build, name, batch, full, steps, rounds, clock), []
    for setup in dict.fromkeys([full, on]):
        ours = training_speed(our_steps, build, name, batch, setup, steps, rounds, clock)
        ratios.append(ours / plain)
        print(f"{name} on {setup}: plain {plain:,.1f}, stcurate {ours:,.1f}: {ratios[-1]:.2f}x", flush=True)
    return min(ratios)


def compare_loaders(build, name, batch):
    """Print both loaders' speeds, and return the ratio once the crops are decoded."""
    pillow, first, later, augmented = loader_speeds(build, name, batch)
    print(
        f"{name}, host work on one core: Pillow {pillow:,.0f}; "
        f"first epoch {first:,.0f} ({first / pillow:.1f}x); later {later:,.0f} ({later / pillow:.0f}x); "
        f"later, and augmenting on that core too, {augmented:,.0f} ({augmented / pillow:.1f}x)"
    )
    return later / pillow


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("--models", default="crnn,trba")
    parser.add_argument("--cpu", action="store_true", help="count CPU seconds, on a machine that is busy")
    parser.add_argument("--loader-only", action="store_true")
    for name, default in (("batch", 128), ("steps", 3), ("rounds", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args, on = parser.parse_args(), hardware.choose()
    threads = torch.get_num_threads()
    print(
        f"{device_name(on.device)}, {threads} threads, {on.workers} workers, batch {args.batch}; "
        "images a second"
    )
    met, clock = [], time.process_time if args.cpu else time.perf_counter
    for name in args.models.split(","):
        if not args.loader_only:
            ratio = compare_training(args.build, name, args.batch, on, args.steps, args.rounds, clock)
            met.append(ratio >= TRAINING_TARGET)
        met.append(compare_loaders(args.build, name, args.batch) >= LOADER_TARGET)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
