"""Keeps every test on loopback, on four CPU devices or one GPU, and out of the user's caches."""

import gc
import ipaddress
import os
import socket
import tempfile
import types
from pathlib import Path

import pytest

os.environ["JAX_PLATFORMS"] = os.environ.get("AGLS_TEST_PLATFORM", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ["NO_GCE_CHECK"] = "true"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(Path(tempfile.gettempdir()) / f"agls-tests-{os.getuid()}")
)

ON_GPU = "cuda" in os.environ["JAX_PLATFORMS"]
if ON_GPU:
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Or the first worker takes most of it.
    # The tests' tolerances are float32's, and a resumed run must repeat its sums bit for bit.
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
    os.environ["XLA_FLAGS"] = "--xla_gpu_deterministic_ops=true " + os.environ.get("XLA_FLAGS", "")

gc.set_threshold(50_000)  # Tracing makes many objects, and little garbage.

# These tests render their plots. The others draw them, but skip the slow step to pixels.
RENDERING = (
    "tests/report/",
    "tests/auditing/",
    "tests/commands/test_audit",
    "tests/test_audit_api",
)
SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def _is_loopback(host):
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def pytest_configure(config):
    config.addinivalue_line("markers", "four_cpus: needs JAX's devices to be four of the CPU")
    if ON_GPU:
        import jax

        try:
            backend = jax.default_backend()  # With no GPU in sight, JAX silently passes over cuda.
        except (RuntimeError, AssertionError) as error:
            raise pytest.UsageError(f"JAX cannot use a GPU here. {error}") from error
        if backend != "gpu":
            raise pytest.UsageError(f"JAX found no GPU, and would run the tests on the {backend}")
        from agls_jax.runtime import dispatch

        # Tests count steps to stop a run at a known place. Those that want groups take `grouped`.
        dispatch._UNGROUPED_PLATFORMS += (backend,)


def pytest_make_parametrize_id(val, argname):
    """Bytes may hold the time, as gzip's and zip's do, and all workers must name a test alike."""
    return argname if isinstance(val, bytes) else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("four_cpus"):
        import jax

        count, backend = jax.device_count(), jax.default_backend()
        if (count, backend) != (4, "cpu"):
            pytest.skip(f"it needs 4 cpu devices, and JAX has {count} {backend}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with pytest.MonkeyPatch.context() as patch:
        if not item.nodeid.startswith(RENDERING):
            patch.setattr("matplotlib.figure.Figure.savefig", lambda *args, **kwargs: None)
        return (yield)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    connect, getaddrinfo = socket.socket.connect, socket.getaddrinfo

    def guarded_connect(self, address):
        if self.family != socket.AF_UNIX and not _is_loopback(address[0]):
            pytest.fail(f"a test tried to reach {address}")
        return connect(self, address)

    def guarded_getaddrinfo(host, *args, **kwargs):
        if not _is_loopback(host):
            pytest.fail(f"a test tried to look up {host}")
        return getaddrinfo(host, *args, **kwargs)

    monkeypatch.setattr(socket.socket, "connect", guarded_connect)
    monkeypatch.setattr(socket, "getaddrinfo", guarded_getaddrinfo)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real images and predictions, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("the real data (../shared/data) is not here")
    return SHARED


@pytest.fixture
def no_reports(monkeypatch):
    """Spares runs their page, which takes longer than their training."""
    nothing = types.SimpleNamespace(write_run_report=lambda workdir: None)
    monkeypatch.setattr("agls_jax.tasks.runner.report", nothing)


@pytest.fixture
def grouped(monkeypatch):
    """Runs several steps or batches in a dispatch, as an accelerator does outside the tests."""
    monkeypatch.setattr("agls_jax.runtime.dispatch._UNGROUPED_PLATFORMS", ())


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    from tests import tiny

    return tiny.write_data(tmp_path_factory.mktemp("data") / "tiny.npz")


@pytest.fixture(scope="session")
def finished(source, tmp_path_factory):
    """An unbroken AGLS run of the tiny network. Tests must not change its folder."""
    from tests import tiny

    workdir = tmp_path_factory.mktemp("finished")
    return types.SimpleNamespace(workdir=workdir, summary=tiny.run(source, workdir))
