"""Writing files: replacement, external data and large models."""

import io
import itertools
import os
import subprocess
import sys
import textwrap

import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import trueup_onnx
from tests.exporter.helpers import run
from trueup_onnx import ExportError, saving

MODEL = nn.Linear(32, 16)
X = torch.randn(2, 32)


@pytest.fixture(scope="module")
def result():
    return trueup_onnx.export(MODEL, X)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_path_an_open_file_and_the_proto_hold_the_same_bytes(result, tmp_path):
    stream = io.BytesIO()
    trueup_onnx.export(MODEL, X, stream)
    result.save(str(tmp_path / "model.json"))
    assert contents(tmp_path) == {"model.json": stream.getvalue()}
    assert stream.getvalue() == result.model_proto.SerializeToString()


def test_external_data_lies_beside_the_model_and_may_be_saved_again(result, tmp_path):
    for _ in range(2):
        result.save(tmp_path / "m.onnx", external_data=True)
    sizes = {name: len(data) for name, data in contents(tmp_path).items()}
    assert sizes["m.onnx"] < sizes["m.onnx.data"] == 32 * 16 * 4
    torch.testing.assert_close(run(onnx.load(tmp_path / "m.onnx"), X)[0], MODEL(X))


def test_a_model_too_large_for_one_file_gets_external_data_or_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(saving, "LARGEST_SINGLE_FILE", 1000)
    result = trueup_onnx.export(MODEL, X)
    assert result.verification.verified
    result.save(tmp_path / "m.onnx")
    assert set(contents(tmp_path)) == {"m.onnx", "m.onnx.data"}
    with pytest.raises(ExportError, match="external_data: a single ONNX file"):
        result.save(tmp_path / "m.onnx", external_data=False)
    with pytest.raises(ExportError, match="needs the path"):
        result.save(io.BytesIO())


def test_weights_that_are_not_contiguous_are_written_in_order(tmp_path):
    model = nn.Conv2d(8, 8, 3).to(memory_format=torch.channels_last)
    assert trueup_onnx.export(
        model, torch.randn(1, 8, 4, 4), tmp_path / "m.onnx", external_data=True
    ).verification.verified


def loaded(path):
    session = onnxruntime.InferenceSession(path)
    (got,) = run(onnx.load(path), X)
    torch.testing.assert_close(torch.from_numpy(session.run(None, {"input": X.numpy()})[0]), got)
    return got


@pytest.mark.parametrize("is_link", [False, True] if os.name == "posix" else [False])
@pytest.mark.parametrize("failing_step", range(7))
def test_the_path_holds_a_whole_model_at_every_step(result, tmp_path, monkeypatch, failing_step, is_link):
    path, old = tmp_path / "m.onnx", nn.Linear(32, 16)
    if is_link:
        (tmp_path / "store").mkdir()
        path.symlink_to("store/v1.onnx")
    trueup_onnx.export(old, X, path, external_data=True, verify=False)
    before, steps, replace = set(tmp_path.rglob("*")), itertools.count(), os.replace

    def is_whole():
        return any(torch.allclose(loaded(path), model(X), atol=1e-5) for model in (old, MODEL))

    def watched(source, target):
        if next(steps) == failing_step:
            raise OSError(28, "No space left on device")
        replace(source, target)
        assert is_whole()

    monkeypatch.setattr(os, "replace", watched)
    try:
        result.save(path, external_data=True)
    except ExportError:
        assert is_whole()
    else:
        assert set(tmp_path.rglob("*")) == before
        assert path.is_symlink() == is_link
        for each in (path, path.resolve()):
            torch.testing.assert_close(loaded(each), MODEL(X))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and links")
def test_a_link_and_the_mode_are_kept(result, tmp_path):
    (tmp_path / "real").write_bytes(b"old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    result.save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    onnx.checker.check_model(tmp_path / "real")


@pytest.mark.skipif(os.name != "posix", reason="needs links")
@pytest.mark.parametrize("other", ["store", "staging"])
def test_a_link_never_loads_a_newer_graph_with_its_old_weights(result, tmp_path, other):
    for folder in ("store", "live", "staging"):
        (tmp_path / folder).mkdir()
    for folder in ("live", "staging"):
        (tmp_path / folder / "m.onnx").symlink_to("../store/m.onnx")
    trueup_onnx.export(nn.Linear(32, 16), X, tmp_path / "live/m.onnx", external_data=True, verify=False)
    result.save(tmp_path / other / "m.onnx", external_data=True)
    torch.testing.assert_close(loaded(tmp_path / other / "m.onnx"), MODEL(X))
    with pytest.raises(Exception, match=r"m\.onnx.*\.data"):
        loaded(tmp_path / "live/m.onnx")


def test_a_bad_destination_is_refused(result, tmp_path):
    (tmp_path / "locked").write_bytes(b"old")
    (tmp_path / "locked").chmod(0o444)
    for path, reason in [
        (tmp_path, "is a folder"),
        (tmp_path / "a/b", "does not exist"),
        (tmp_path / "locked", "read-only"),
        (tmp_path / ("m" * 300), "file-error"),
        (tmp_path / "m\0", "null"),
    ]:
        with pytest.raises(ExportError, match=reason):
            result.save(path)
    with pytest.raises(ExportError, match="binary"):
        result.save(io.StringIO())
    assert contents(tmp_path) == {"locked": b"old"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's unit")
def test_a_model_over_2_gb_is_saved_in_little_memory_and_runs(tmp_path):
    code = """
        import resource, sys, onnxruntime, torch, trueup_onnx
        model = torch.nn.Sequential(*[torch.nn.Linear(8192, 8192) for _ in range(10)])
        x = torch.randn(1, 2, 8192)
        trueup_onnx.export(model, x, sys.argv[1], verify=False)
        weights = sum(weight.nbytes for weight in model.parameters())
        print(weights, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
        (got,) = onnxruntime.InferenceSession(sys.argv[1]).run(None, {"input": x.numpy()})
        torch.testing.assert_close(torch.from_numpy(got), model(x), rtol=1e-3, atol=1e-5)
        assert trueup_onnx.export(model, x, sys.argv[1]).verification.verified
    """
    command = [sys.executable, "-c", textwrap.dedent(code), tmp_path / "large.onnx"]
    weights, peak = map(int, subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split())
    (tmp_path / "large.onnx.data").unlink()
    print(f"peak memory of the process: {peak / weights:.2f} times {weights / 1e9:.2f} GB of weights")
    assert weights > 2**31
    assert peak < 1.3 * weights
