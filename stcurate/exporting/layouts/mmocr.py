"""MMOCR 1.x, whose settings are Python files."""

from stcurate.exporting import trainers
from stcurate.exporting.job import Job
from stcurate.exporting.trainers import location

# MMOCR's own CRNN and schedule, on the sets and characters of datasets.py.
_CRNN = """\
_base_ = [
    'mmocr::textrecog/_base_/default_runtime.py',
    'mmocr::textrecog/_base_/schedules/schedule_adadelta_5e.py',
    'mmocr::textrecog/crnn/_base_crnn_mini-vgg.py',
    'datasets.py',
]
load = dict(type='LoadImageFromNDArray', color_type='grayscale')
train_data = dict(
    type='ConcatDataset', datasets=_base_.train_list, pipeline=[load, *_base_.train_pipeline[1:]])
val_data = dict(type='ConcatDataset', datasets=_base_.val_list, pipeline=[load, *_base_.test_pipeline[1:]])
test_data = dict(val_data, datasets=_base_.test_list or _base_.val_list)

train_dataloader = dict(batch_size=64, num_workers=4, sampler=dict(type='DefaultSampler'), dataset=train_data)
val_dataloader = dict(batch_size=1, sampler=dict(type='DefaultSampler', shuffle=False), dataset=val_data)
test_dataloader = dict(val_dataloader, dataset=test_data)
val_evaluator = dict(dataset_prefixes=[data['ann_file'].split('/')[0] for data in val_data['datasets']])
test_evaluator = dict(dataset_prefixes=[data['ann_file'].split('/')[0] for data in test_data['datasets']])
model = dict(decoder=dict(
    dictionary=dict(dict_file=_base_.dict_file, with_unknown=True),
    module_loss=dict(letter_case='unchanged', zero_infinity=True)))
"""


def mmocr_path(split: str, name: str) -> str:
    return f"{name}/textrecog_{split}.lmdb"


def write_mmocr(job: Job) -> None:
    job.write_lmdbs()
    job.write_characters(space=True)
    lines = [f"data_root = {location(job)!a}", "dict_file = data_root + '/dict.txt'"]
    for split in ("train", "val", "test"):
        options = f"test_mode={split != 'train'}, pipeline=None"
        sets = "".join(
            f"    dict(type='RecogLMDBDataset', data_root=data_root, ann_file={m.set.path!a}, {options}),\n"
            for m in job.of(split)
        )
        lines.append(f"{split}_list = [\n{sets}]")
    job.file("datasets.py").write_bytes("\n".join([*lines, ""]).encode())
    job.file("crnn.py").write_bytes(_CRNN.encode())
    trainers.write_command(job, ["python", "tools/train.py", location(job, "crnn.py")])
