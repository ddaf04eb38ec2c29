"""Checks that llama.cpp continues a prompt on the emulator as it does on the CPU."""

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

from suites.rocm.batches import ENVIRONMENT, Outcome, under_wavetrap
from suites.rocm.root import Root

NAME = "llama"
PROGRAM = "llama-completion"
PACKAGES = ["llama.cpp-tools", "libggml0-backend-hip"]
# Debian builds ggml for neither gfx942 nor gfx1201.
TARGETS = ("gfx90a", "gfx1100")
CONVERTER = Path(__file__).with_name("convert_model.py")
CONVERTER_NEEDS = ["gguf==0.19.0", "huggingface_hub==2.9.0", "ml_dtypes==0.7.0", "safetensors==0.8.0"]
MODEL_FOLDER = "/var/cache/models"
# More than eight tokens, so that the prompt takes the matrix kernels and the answer the vector kernels.
PROMPT = "The days of the week are Monday, Tuesday, Wednesday,"
NEW_TOKENS = 6


def provide_model(root: Root) -> str:
    """Gives the path of the quantised model in the root."""
    version = hashlib.sha256(CONVERTER.read_bytes()).hexdigest()[:12]
    model = f"{MODEL_FOLDER}/{version}-q4_0.gguf"
    if root.path(model).exists():
        return model
    root.path(MODEL_FOLDER).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.path(MODEL_FOLDER)) as folder:
        work = Path(folder)
        subprocess.run([sys.executable, "-m", "venv", work / "venv"], check=True)
        subprocess.run([work / "venv/bin/pip", "install", "--quiet", *CONVERTER_NEEDS], check=True)
        subprocess.run([work / "venv/bin/python", CONVERTER, work / "f16.gguf"], check=True)
        quantise = root.command(work, ["llama-quantize", "f16.gguf", "q4_0.gguf", "Q4_0"])
        subprocess.run(quantise, check=True, capture_output=True)
        (work / "q4_0.gguf").replace(root.path(model))
    return model


def complete(root: Root, prefix: list[str], model: str, device: str, timeout: float, work: Path) -> str | None:
    """The prompt with its most likely continuation, or None if the program fails."""
    words = [PROGRAM, "--model", model, "--prompt", PROMPT, "--n-predict", str(NEW_TOKENS), "--temp", "0"]
    words += ["--no-conversation", "--no-warmup", "--ctx-size", "256", "--threads", "1", "--fit", "off"]
    words += ["--device", device, "--gpu-layers", "0" if device == "none" else "99"]
    command = root.command(work, [*ENVIRONMENT, "timeout", "--kill-after=10", str(timeout), *prefix, *words])
    with (work / "output.log").open("a") as log:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, errors="replace", check=False
        )
        print(f"device {device}, status {done.returncode}: {done.stdout!r}", file=log)
    return None if done.returncode else done.stdout.strip()


def compare_with_cpu(root: Root, model: str, target: str, timeout: float, work: Path) -> Outcome:
    outcome = Outcome()
    expected = complete(root, [], model, "none", timeout, work)
    actual = complete(root, under_wavetrap(target, "report.json"), model, "ROCm0", timeout, work)
    outcome.add_report(work / "report.json")
    if expected is None or not expected.removeprefix(PROMPT):
        outcome.problems.append("the CPU did not continue the prompt")
    elif actual != expected:
        outcome.problems.append(f"the emulator gave {actual!r}, and the CPU {expected!r}")
    elif not any("mul_mat" in kernel for kernel in outcome.kernels):
        outcome.problems.append("the model did not run on the emulator")
    else:
        outcome.passed.append(actual)
    if outcome.findings:
        outcome.problems.append("llama.cpp must run with no finding")
    return outcome
