"""MMOCR 1.0.1's Dataset Preparer on a workload. Use MMOCR's own Python: peer_mmocr.py RAW OUT NPROC"""

import importlib.machinery
import os
import sys
from unittest.mock import MagicMock

# MMOCR imports these and never calls them here.
for name in ("mmcv._ext", "torchvision", "torchvision.transforms", "torchvision.models", "torchvision.ops"):
    sys.modules[name] = MagicMock(__spec__=importlib.machinery.ModuleSpec(name, None), __version__="0.20.0")


def steps(raw, part):
    if os.path.isdir(folder := f"{raw}/textocr"):
        labels, images = f"TextOCR_0.1_{part}.json", f"{folder}/train_images"
        parser, packer = {"type": "COCOTextDetAnnParser", "variant": "textocr"}, "TextRecogCropPacker"
    else:
        labels, images = f"annotation_{part}.txt", (folder := f"{raw}/mjsynth/mnt/ramdisk/max/90kDICT32px")
        parser, packer = (
            {"type": "MJSynthAnnParser", "separator": " ", "format": "img num"},
            "TextRecogPacker",
        )
    return Config(
        {
            "gatherer": {"type": "MonoGatherer", "ann_name": labels, "ann_dir": folder, "img_dir": images},
            "parser": parser,
            "packer": {"type": packer},
            "dumper": {"type": "TextRecogLMDBDumper"},
        }
    )._cfg_dict


if __name__ == "__main__":
    from mmengine import Config
    from mmocr.datasets.preparers import DatasetPreparer

    raw, out = map(os.path.abspath, sys.argv[1:3])
    os.makedirs(out)
    preparers = {f"{part}_preparer": steps(raw, part) for part in ("train", "val")}
    DatasetPreparer(out, task="textrecog", nproc=int(sys.argv[3]), **preparers).run(["train", "val"])
