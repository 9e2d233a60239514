"""The machine-learning stack, which needs all of ROCm 7's libraries and so runs in a tree of Debian sid."""

import functools
import re
import subprocess
import sys
from pathlib import Path

from harness import COXA, ROOT, SID, shell
from harness.cases import Case, Setup

from . import CLIENTS, LIBRARIES, SOURCES, Run

WHEELS = CLIENTS / "wheels"
TWO_RDNA_GPUS = str(ROOT / "catch-tests/machines/2xrx7900xtx.toml")
PYTHON_VERSION = "3.13"
PACKAGES = [
    *["triton==3.9.0", "cupy-rocm-7-0==14.2.0", "gguf==0.19.0", "safetensors==0.8.0"],
    *["jax==0.10.2", "jaxlib==0.10.2", "jax-rocm7-plugin==0.10.2", "jax-rocm7-pjrt==0.10.2"],
]
MATH_LIBRARIES = ["libhipblas3", "libhipfft0", "libhiprand1", "libhipsparse4", "libhipsolver1", "librccl1"]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILE = CLIENTS / "smollm2.gguf"
# The last three fields are the norm of the difference from the CPU's result, and two tolerances.
HIPBLASLT_AGREES = r"(?m),(0|[\d.]+e-(0[4-9]|[1-9]\d)),[\d.e-]+,[\d.e-]+$"


class SetupInSid(Setup):
    def launcher(self, program: Path, case_options: list[str]) -> list[str]:
        return [SID, "run", *super().launcher(program, case_options)]


def on_each(machines: list[str], *cases: Case) -> list[Run]:
    return [(case, SetupInSid("coxa", machine, "6.12", ())) for machine in machines for case in cases]


@functools.cache
def python() -> tuple[str, ...]:
    """Installs the wheels, and returns the words that run Python with them."""
    shell(SID, "get", f"python{PYTHON_VERSION}-dev", "gcc")
    stamp = WHEELS / "requested"
    if not stamp.exists() or stamp.read_text() != " ".join(PACKAGES):
        # The tree has no network, so this system's pip fetches them for it.
        for_tree = ["--python-version", PYTHON_VERSION, "--ignore-requires-python", "--only-binary", ":all:"]
        shell(tools() / "pip", "install", "-qU", "--no-compile", "--target", WHEELS, *for_tree, *PACKAGES)
        stamp.write_text(" ".join(PACKAGES))
    return "env", *python_settings(), f"python{PYTHON_VERSION}"


def python_settings() -> tuple[str, ...]:
    return f"PYTHONPATH={WHEELS}", f"PYTHONPYCACHEPREFIX={CLIENTS / 'pycache'}", "ROCM_HOME=/usr"


@functools.cache
def tools() -> Path:
    shell(sys.executable, "-m", "venv", CLIENTS / "tools")
    shell(CLIENTS / "tools/bin/pip", "install", "-q", "huggingface_hub==2.8.0")
    return CLIENTS / "tools/bin"


def stand_in(soname: str, prefix: str, *packages: str) -> None:
    """Debian has no package of AMD's profilers, which these wheels link. Each call of theirs fails."""
    files = [file for package in packages for file in (WHEELS / package).rglob("*.so")]
    imports = subprocess.check_output(["nm", "-Du", *files], text=True)
    found = set(re.findall(rf"\b({prefix}_\w+)@?(\S*)", imports))
    options = [f"-Wl,-soname,{soname}"]
    if nodes := {node for _, node in found if node}:
        (CLIENTS / "nodes").write_text(f"{nodes.pop()} {{ global: *; }};")
        options.append(f"-Wl,--version-script={CLIENTS / 'nodes'}")
    source = "".join(f"int {name}(void) {{ return 1; }}\n" for name, _ in found)
    tree = Path(subprocess.check_output([SID, "path"], text=True).strip())
    command = ["cc", "-shared", "-xc", "-", *options, "-o", str(tree / LIBRARIES / soname)]
    subprocess.run(command, input=source, text=True, check=True)


def python_case(name: str, file: str, *settings: str) -> Case:
    """The caches of compiled kernels go in the case's own directory."""
    wrapper = ("env", "HOME=.", *settings, *python())
    return Case(name, SOURCES / file, wrapper=wrapper, must_print=r"[1-9]\d* checks passed")


def triton() -> list[Run]:
    return on_each(["mi250x", "mi300x", "rx7900xtx", "rx9070xt"], python_case("Triton", "triton_checks.py"))


def cupy() -> list[Run]:
    cases = [python_case("CuPy", "cupy_checks.py"), python_case("Triton with CuPy", "triton_with_cupy.py")]
    shell(SID, "get", *MATH_LIBRARIES, "libroctx64-4", "hipcc", "librocthrust-dev", "libhipcub-dev")
    stand_in("libroctracer64.so.4", "roctracer", "cupy_backends")
    return on_each(["mi250x", "rx7900xtx"], *cases)


def jax() -> list[Run]:
    case = python_case(
        "JAX",
        "jax_checks.py",
        # Timing every candidate kernel would take the simulator hours.
        "XLA_FLAGS=--xla_gpu_autotune_level=0",
        # Debian's MIOpen lacks the source of these kernels.
        "MIOPEN_DEBUG_CONV_WINOGRAD=0",
        "NCCL_SOCKET_IFNAME=lo",
    )
    shell(
        SID,
        "get",
        *MATH_LIBRARIES,
        "libhipblaslt1",
        "libmiopen1",
        "librocm-smi64-1",
        "hipcc",
        "librocrand-dev",
    )
    stand_in("librocprofiler-sdk.so.1", "rocprofiler", "jax_plugins", "jax_rocm7_plugin")
    return on_each(["mi250x", TWO_RDNA_GPUS], case)


def hipblaslt() -> list[Run]:
    shell(SID, "get", "libhipblaslt1-bench")
    program = Path("/usr/libexec/rocm/libhipblaslt1-bench/hipblaslt-bench")
    once = "-m 64 -n 48 -k 96 --verify --iters 1 --cold_iters 0 --precision"
    kinds = ["f16_r", "bf16_r --transA T --bias_vector --activation_type gelu"]
    cases = [
        Case(f"hipBLASLt: {kind}", program, (*once.split(), *kind.split()), must_print=HIPBLASLT_AGREES)
        for kind in kinds
    ]
    return on_each(["2xmi100", "mi250x", "rx7900xtx", "rx9070xt"], *cases)


def llama_model() -> Path:
    shell(SID, "get", "llama.cpp-tools", "libggml0-backend-hip")
    source, model = CLIENTS / "smollm2", MODEL_FILE
    if not model.exists():
        files = ["config.json", "tokenizer.json", "model.safetensors"]
        shell(tools() / "hf", "download", MODEL, *files, "--local-dir", source)
        shell(SID, "run", *python(), SOURCES / "to_gguf.py", source, f"{model}.part")
        Path(f"{model}.part").rename(model)
    return model


def llama() -> list[Run]:
    """The text must be that which the CPU generates."""
    model = llama_model()
    program = Path("/usr/bin/llama-completion")
    options = [
        "-m",
        str(model),
        "-p",
        "The capital of France is",
        *"-n 4 --temp 0 -c 256 -no-cnv --no-warmup".split(),
    ]
    without_gpu = [SID, "run", str(COXA), "sim", "none", "--", str(program), *options]
    text = subprocess.run(
        without_gpu, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    ).stdout
    # With no device it would fall back to the CPU, unless one is named.
    on_gpu = (*options, "--device", "ROCm0", "--gpu-layers", "99", "--log-verbosity", "1")
    case = Case("llama.cpp: SmolLM2-135M", program, on_gpu, must_print=re.escape(text.strip()))
    return on_each(["mi250x", "rx7900xtx"], case)
