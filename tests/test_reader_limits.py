"""Size limits of the readers, and process-wide settings that they must not change."""

import csv
import gzip
import os
import tracemalloc

import pytest

from seqtag.core import limits
from seqtag.data.annotations import read_annotations
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.lines import read_lines


def test_gzip_of_one_gigabyte_is_rejected_before_it_is_parsed(command, write):
    path = write(gzip.compress(b"a O\n\n" * 200_000) * 1000, "train.txt.gz")
    tracemalloc.start()
    try:
        error = command("inspect", path, status=2).err
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "The limit is 100 times a compressed file's size" in error
    assert peak_bytes < 50_000_000


def test_size_limit_applies_to_files_and_pipes_but_not_to_streamed_lines(command, write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    content = b"a B-X B-X\n" * 11
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, content)
    os.close(write_descriptor)
    for path in (write(content), write(gzip.compress(content), "data.gz"), f"/dev/fd/{read_descriptor}"):
        assert "over the limit of 100 bytes" in command("score", path, status=2).err
    os.close(read_descriptor)
    assert len(list(read_lines("data.gz"))) == 11
    assert "on 10 tokens" in command("score", write(gzip.compress(content[:100]), "data.gz")).out


def test_long_csv_cell_is_read_without_changing_the_field_size_limit(write):
    expected_limit = csv.field_size_limit()
    path = write(f"tokens,tags\n{'word ' * 40_000},{'B-X ' * 40_000}\n")
    [document] = read_annotations(path, ReadRequest()).documents
    assert len(document.sentences[0].tokens) == 40_000
    assert csv.field_size_limit() == expected_limit < 200_000


@pytest.mark.parametrize("is_disabled", [True, False])
def test_reading_a_dataset_restores_the_progress_bar_setting(is_disabled):
    import datasets

    datasets.Dataset.from_list([{"tokens": ["Oslo"], "tags": ["B-LOC"]}]).save_to_disk("saved")
    (datasets.disable_progress_bars if is_disabled else datasets.enable_progress_bars)()
    read_annotations("saved", ReadRequest())
    assert datasets.are_progress_bars_disabled() == is_disabled
