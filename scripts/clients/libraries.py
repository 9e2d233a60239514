"""Libraries that need few others, and so run on this system with at most a newer C library."""

from pathlib import Path

from harness import COXA, RELEASE, ROOT, shell
from harness.cases import AMD_6_LIBRARIES, Case

from . import CLIENTS, LIBRARIES, SOURCES, Run, on, unpack

MI100 = "2xmi100"
ROCRAND_SUITES = {5: "trixie", 6: "sid", 7: "experimental"}
# Setting up some of its generators takes the simulator many minutes. These programs run whole, and
ROCRAND_WHOLE = ["linkage", "generator_type", "mtgp32_prng", "sobol32_qrng"] + [
    f"kernel_{generator}" for generator in ("philox4x32_10", "xorwow", "mtgp32", "sobol32", "sobol64")
]
# these for the first generator of their lists, which is Philox.
ROCRAND_FIRST = ["basic", "generate", "generate_uniform", "generate_normal", "generate_log_normal"]
# The cases in which no size has four digits.
GGML_FILTER = r"^(?!.*[\[,=]\d{4})"


def newer_loader(root: Path) -> tuple[str, ...]:
    """Programs of a newer Debian need its C library, and so its loader."""
    runtime = unpack("sid", "libc6", "libgcc-s1", "libstdc++6", "libgomp1") / LIBRARIES
    return str(runtime / "ld-linux-x86-64.so.2"), "--library-path", f"{RELEASE}:{root / LIBRARIES}:{runtime}"


def unpack_rocblas() -> Path:
    return unpack("sid", "librocblas4", "libroctx64-4")


def rocrand() -> list[Run]:
    cases = []
    for major, suite in ROCRAND_SUITES.items():
        root = unpack(suite, "librocrand1", "librocrand1-tests")
        for test in ROCRAND_WHOLE + ROCRAND_FIRST:
            program = root / f"usr/libexec/rocm/librocrand1-tests/test_rocrand_{test}"
            name = f"rocRAND on .so.{major}: {test}"
            arguments = ("--gtest_filter=*/0",) if test in ROCRAND_FIRST else ()
            passed = r"PASSED  \] [1-9]\d* tests?"
            cases.append(Case(name, program, arguments, wrapper=newer_loader(root), must_print=passed))
    return on(MI100, *cases)


def rocprim() -> list[Run]:
    headers, program = unpack("bookworm", "librocprim-dev") / "usr/include", CLIENTS / "rocprim"
    shell(
        "hipcc",
        "-xhip",
        "-std=c++17",
        "-O2",
        "-w",
        "--offload-arch=gfx908",
        f"-I{headers}",
        SOURCES / "rocprim.hip",
        "-o",
        program,
    )
    return on(MI100, Case("rocPRIM: sort, scan and reduce", program))


def rocblas() -> list[Run]:
    root, program = unpack_rocblas(), CLIENTS / "rocblas"
    library = root / LIBRARIES / "librocblas.so.4"
    shell(COXA, "cc", SOURCES / "rocblas.c", library, "-Wl,--allow-shlib-undefined", "-o", program)
    return on(MI100, Case("rocBLAS: SGEMM", program, wrapper=newer_loader(root)))


def ggml() -> list[Run]:
    unpack_rocblas()
    root = unpack("sid", "llama.cpp-tests", "libllama0", "libggml0", "libggml0-backend-hip", "libhipblas2")
    # It looks for its backends in the current directory too.
    wrapper = ("env", f"--chdir={next(root.rglob('libggml-hip.so')).parent}", *newer_loader(root))
    cases = [
        Case(
            f"llama.cpp: {operation}",
            next(root.rglob("llama.cpp-tests/test-backend-ops")),
            ("test", "-b", "ROCm0", "-o", operation, "-p", GGML_FILTER),
            wrapper=wrapper,
            # With no device it still prints OK.
            must_print=r"[1-9]\d*/\d+ tests passed",
        )
        for operation in ("ADD", "SOFT_MAX", "MUL_MAT")
    ]
    return on(MI100, *cases)


def hip_python() -> list[Run]:
    python, rocm = CLIENTS / "python/bin/python", CLIENTS / "rocm"
    shell("/usr/bin/python3", "-m", "venv", CLIENTS / "python")
    shell(python, "-m", "pip", "install", "-q", "hip-python")
    shell(ROOT / "scripts/install-amd-runtime")
    # It opens its libraries in $ROCM_PATH/lib: Coxa's runtime, and AMD's compiler.
    (rocm / "lib").mkdir(parents=True, exist_ok=True)
    shell("ln", "-sf", RELEASE / "libamdhip64.so", AMD_6_LIBRARIES / "libhiprtc.so", rocm / "lib")
    wrapper = ("env", f"ROCM_PATH={rocm}", f"LD_LIBRARY_PATH={RELEASE}:{AMD_6_LIBRARIES}", str(python))
    return on(
        MI100, Case("hip-python: a kernel from hiprtc", SOURCES / "launch_from_python.py", wrapper=wrapper)
    )


def rocm_smi() -> list[Run]:
    runs = []
    for suite, package in (
        ("bookworm", "librocm-smi64-1"),
        ("sid", "librocm-smi64-1"),
        ("experimental", "librocm-smi64-7"),
    ):
        root, program = unpack(suite, package), CLIENTS / f"rocm-smi-{suite}"
        library = next(root.rglob(f"librocm_smi64.so.{package[-1]}"))
        options = ["-Wl,--allow-shlib-undefined", f"-Wl,-rpath,{library.parent}"]
        shell(COXA, "cc", SOURCES / "rocm_smi.c", library, *options, "-o", program)
        runs += on(MI100, Case(f"rocm-smi of {suite}: the GPUs", program, wrapper=newer_loader(root)))
    return runs


def one_triton_kernel() -> list[Run]:
    """CI runs this one, so it needs only Debian 12 and PyPI."""
    python = CLIENTS / "triton/bin/python"
    shell("/usr/bin/python3", "-m", "venv", CLIENTS / "triton")
    shell(
        python,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-compile",
        "triton==3.9.0",
        "numpy==2.2.6",
        "ml_dtypes==0.5.3",
    )
    wrapper = ("env", "TRITON_CACHE_DIR=cache", str(python), "-B")
    case = Case(
        "Triton", SOURCES / "triton_checks.py", ("half_product",), wrapper=wrapper, must_print="is right"
    )
    return on("mi300x", case)
