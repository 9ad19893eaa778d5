"""The Debian packages, and systems to install them on: containers under systemd, and ARM under emulation."""

import hashlib
import os
import platform
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from lab.agent import read_events, wait_until
from tests.support.environment import ROOT, require, require_programs

RELEASE = os.environ.get("ARPWARDEN_TEST_DEBIAN", "12")
SUITE = {"12": "bookworm", "13": "trixie"}[RELEASE]
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "LANG": "C.UTF-8", "DEBIAN_FRONTEND": "noninteractive"}
DIST = ROOT / "build/dist"
BOOT_TIMEOUT_SECONDS = 60
# mmdebstrap options. The container has neither D-Bus nor CA certificates.
CONTAINER_SYSTEM = "--variant=apt", "--include=systemd,python3,libnftables1,logrotate,openssh-server"
ARM_SYSTEM = "--variant=extract", "--architectures=arm64", "--include=python3,libstdc++6"
# A package list as `apt-get update` leaves it. The file that it offers cannot be downloaded.
STALE_PACKAGE_LIST = f"""Package: ca-certificates
Version: 1
Architecture: all
Filename: ca-certificates_1_all.deb
Size: 1
SHA256: {"0" * 64}
"""
# On ARM onnxruntime reads /proc/cpuinfo, and crashes on that of an x86 host.
CORTEX_A53_CPUINFO = """processor\t: 0
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd03
CPU revision\t: 4

"""


def get_output(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def get_package(architecture):
    """Return the path of the package for `architecture`. The first call builds all of `DIST`."""
    _build_packages()
    (package,) = DIST.glob(f"debian-{RELEASE}/*_{architecture}.deb")
    return package


@cache
def get_later_package():
    """Return a copy of the amd64 package that has version 99."""
    tree = ROOT / "build/later-package"
    shutil.rmtree(tree, ignore_errors=True)
    get_output("dpkg-deb", "--raw-extract", get_package("amd64"), tree)
    control = tree / "DEBIAN/control"
    version = get_package("amd64").name.split("_")[1]
    control.write_text(control.read_text().replace(f"Version: {version}", "Version: 99"))
    package = ROOT / "build/arpwarden_99_amd64.deb"
    get_output("dpkg-deb", "-Znone", "--build", tree, package)
    shutil.rmtree(tree)
    return package


@cache
def _build_packages():
    require(platform.machine() == "x86_64", "an x86 host")
    require_programs("make", "dpkg-deb")
    with ThreadPoolExecutor(1) as pool:
        if os.environ.get("CI"):  # CI runs every test, so it will need both
            pool.map(_get_root_archive, (ARM_SYSTEM, CONTAINER_SYSTEM))
        get_output("make", "deb", f"SYSTEMS=debian-{RELEASE}", f"DIST={DIST}", cwd=ROOT)


def _get_root_archive(options):
    """Return a Debian root file system as a tar file. It is built from apt's mirror once, and cached in build/."""
    archive = ROOT / f"build/roots/{SUITE}-{hashlib.sha256(str(options).encode()).hexdigest()[:8]}.tar"
    if not archive.exists():
        archive.parent.mkdir(parents=True, exist_ok=True)
        mirrors = get_output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
        partial_archive = archive.with_suffix(".part.tar")
        get_output("mmdebstrap", "--quiet", *options, SUITE, partial_archive, *mirrors[:1])
        partial_archive.replace(archive)
    return archive


def require_container_support():
    require(os.geteuid() == 0, "root, for a container")
    require_programs("ip", "mmdebstrap", "pgrep", "ping", "systemd-nspawn")


def _create_cgroups(name, cleanup):
    """Create a child of this process's cgroup in each hierarchy in which systemd tracks its units."""
    own_paths = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    cgroups = []
    for mount_point, controller in {"": "", "unified": "", "systemd": "name=systemd"}.items():
        hierarchy = Path("/sys/fs/cgroup", mount_point)
        if (hierarchy / "cgroup.procs").exists():
            cgroup = hierarchy / own_paths[controller].lstrip("/") / name
            cgroup.mkdir()
            cleanup.callback(get_output, "find", cgroup, "-type", "d", "-delete")
            cgroups.append(cgroup)
    return cgroups


class Container:
    """A minimal Debian system, booted under systemd. Its only network is the namespace of the lab's `host`."""

    def __init__(self, lab, host, root):
        self.host = host
        self.root = root
        host.run_ip("link set lo up")
        get_output("tar", "-xf", _get_root_archive(CONTAINER_SYSTEM), "-C", root)
        self.write_file("/etc/apt/sources.list", "deb [trusted=yes] http://127.0.0.1:9/ ./\n")
        self.write_file("/var/lib/apt/lists/127.0.0.1:9_._Packages", STALE_PACKAGE_LIST)
        self.write_file("/etc/dpkg/dpkg.cfg.d/no-fsync", "force-unsafe-io\n")

        command = ["systemd-nspawn", "--boot", "--quiet", f"--directory={root}", f"--machine={host.name}"]
        command += ["--register=no", "--console=pipe", "--link-journal=no", "--resolv-conf=off"]
        command += [f"--network-namespace-path=/run/netns/{host.name}", "--capability=CAP_NET_ADMIN"]
        if not Path("/run/systemd/system").exists():
            # With no systemd on the host to give each container a scope, they would share their units' cgroups.
            join_cgroups = "".join(f"echo $$ > {cgroup}/cgroup.procs; " for cgroup in _create_cgroups(host.name, lab))
            command = ["sh", "-ec", join_cgroups + 'exec "$@"', "sh", *command, "--keep-unit"]
        nspawn = lab.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL))
        lab.callback(nspawn.terminate)
        find_init = f"pgrep --parent {nspawn.pid} --exact systemd"
        self.init_pid = wait_until(lambda: subprocess.getoutput(find_init), BOOT_TIMEOUT_SECONDS, "systemd to start")
        wait_until(
            lambda: self.run_unchecked("systemctl is-active multi-user.target").returncode == 0,
            BOOT_TIMEOUT_SECONDS,
            "the container to boot",
        )

    def run_unchecked(self, script):
        """Run a shell script in the container, and return the completed process."""
        command = ["nsenter", "--all", "--target", self.init_pid, "sh", "-ec", script]
        return subprocess.run(command, env=ENVIRONMENT, input="", capture_output=True, text=True, process_group=0)

    def run(self, script):
        """Run a shell script that must succeed, and return its stripped standard output."""
        process = self.run_unchecked(script)
        assert process.returncode == 0, process.stdout + process.stderr + self.read_journal()
        return process.stdout.strip()

    def read_journal(self):
        return self.run_unchecked("journalctl -u arpwarden -o cat -n 200").stdout

    def get_unit_property(self, name):
        return self.run(f"systemctl show --value --property={name} arpwarden")

    def get_path(self, path):
        """Return the path on the host of the container's absolute `path`."""
        return self.root / path.lstrip("/")

    def write_file(self, path, text):
        self.get_path(path).write_text(text)
        self.get_path(path).chmod(0o644)

    def get_events(self, **fields):
        return read_events(self.get_path("/var/log/arpwarden/events.jsonl"), **fields)


class ArmEmulator:
    """The arm64 package, unpacked beside Debian's arm64 Python, on an emulated Cortex-A53."""

    def __init__(self, package, root):
        self._root = root
        get_output("tar", "-xf", _get_root_archive(ARM_SYSTEM), "-C", root)
        get_output("dpkg-deb", "--extract", package, root / "package")
        if not (root / "lib").exists():  # from Debian 13, no package has files in /lib
            (root / "lib").symlink_to("usr/lib")
        (root / "proc").mkdir(exist_ok=True)
        (root / "proc/cpuinfo").write_text(CORTEX_A53_CPUINFO)

    def run_python(self, script, *arguments):
        qemu = ["qemu-aarch64-static", "-cpu", "cortex-a53", "-L", self._root]
        environment = ENVIRONMENT | {"PYTHONPATH": str(self._root / "package/usr/lib/arpwarden")}
        return get_output(*qemu, self._root / "usr/bin/python3", "-c", script, *arguments, env=environment)
