"""Where datasets are downloaded and decoded. Unlike a workspace, it is shared by all of a user's runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def data_folder() -> Path:
    return Path(os.environ.get("BENCH_DATA") or user_cache_path("unlearnable-bench")).expanduser()


def decoded_folder() -> Path:
    # It holds copies of clean images, which are for their owner alone.
    (folder := data_folder() / "decoded").mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
