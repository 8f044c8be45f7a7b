"""Training throughput, loader included, beside a plain float32 loop with the paper's Pillow pipeline.

python benchmarks/training_speed.py BUILD [--models crnn,trba] [--batch 128] [--steps 3] [--rounds 2]

Both sides train the same layers on the same samples, with the same number of loader workers, in
alternating rounds of which the best counts. Exits 1 below twice the plain loop's speed.
"""

import argparse
import io
import random
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch.utils.data import DataLoader, Dataset, RandomSampler

from stcurate.networks import hardware
from stcurate.training import batches, config, distributed, methods, models
from stcurate.training.loop import Learner
from stcurate.training.selection import TrainingData

FOREVER = 1_000_000


class PillowCrops(Dataset):
    def __init__(self, sets, model):
        self.records = [(samples.reader, index) for samples in sets for index in samples.indices.tolist()]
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


def plain_steps(model, crops, chosen, on):
    optimiser = torch.optim.Adam(model.to(on.device).parameters(), chosen.rate)
    sampler = RandomSampler(crops, replacement=True, num_samples=FOREVER)
    pinned = on.device.type == "cuda"
    for images, labels in DataLoader(
        crops, chosen.batch, sampler=sampler, num_workers=on.workers, pin_memory=pinned
    ):
        targets = model.targets([*labels, "x" * 25], on.device)[:-1]  # always 26 steps, as in the reference
        maps = model.features(model.rectify(images.to(on.device)).contiguous())
        total, count = model.loss(
            model.decode(model.sequence(maps.mean(2).transpose(1, 2)), targets), targets
        )
        optimiser.zero_grad()
        (loss := total / count).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimiser.step()
        yield loss


def our_steps(method, feed, chosen, on):
    learner = Learner(method, chosen, on)
    for step, parts in enumerate(batches.load(batches.TrainingBatches([feed]), range(FOREVER), on)):
        yield learner.step(parts, step, chosen.rate)


def speed(steps, count, batch):
    start = time.perf_counter()
    list(islice(steps, count))[-1].item()  # waits for the device
    return count * batch / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("--models", default="crnn,trba")
    for name, default in (("batch", 128), ("steps", 3), ("rounds", 2)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args, on, ratios = parser.parse_args(), hardware.choose(), []
    print(
        f"{on}, {torch.get_num_threads()} threads, {on.workers} workers, batch {args.batch}; images a second"
    )
    for name in args.models.split(","):
        chosen = config.load(f"{name}-aug", {"batch": args.batch})
        corpus = TrainingData(args.build, chosen)
        method = methods.Supervised(models.make(chosen, corpus.alphabet()), chosen)
        feed, crops = (
            batches.BatchSource(corpus.train, method.labelled, (0,), args.batch),
            PillowCrops(corpus.train, name),
        )
        with distributed.process_group(on):
            loops = (
                plain_steps(models.make(chosen, corpus.alphabet()), crops, chosen, on),
                our_steps(method, feed, chosen, on),
            )
            for steps in loops:
                speed(steps, 1, args.batch)
            rounds = [[speed(steps, args.steps, args.batch) for steps in loops] for _ in range(args.rounds)]
        plain, ours = np.max(rounds, 0)
        ratios.append(ours / plain)
        print(f"{name}: plain {plain:,.1f}, stcurate {ours:,.1f}: {ours / plain:.2f}x")

        count = 1024 // args.batch + 1
        pillow = (images[0, 0, 0, 0] for images, _ in DataLoader(crops, args.batch, shuffle=True))
        loaders = pillow, (feed.part(step).images[0, 0, 0, 0, 0] for step in range(count))
        plain, ours = (speed(steps, count, args.batch) for steps in loaders)
        print(
            f"{name}, one loader process alone: plain {plain:,.0f}, stcurate {ours:,.0f}: {ours / plain:.2f}x"
        )
    return bool(min(ratios) < 2)


if __name__ == "__main__":
    sys.exit(main())
