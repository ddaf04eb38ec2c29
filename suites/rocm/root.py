"""The folder into which Debian's ROCm is unpacked, and how to run a command in it.

Nothing is installed on the machine, and no package's scripts are run.
"""

import getpass
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

BASE_PACKAGES = ["base-files", "dash", "coreutils", "diffutils", "libc-bin", "libopenblas0"]
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# ROCm comes from experimental, and the rest from sid.
PREFERENCES = (
    "Package: /roc|hip|hsa|comgr|miopen|rccl|amd-smi|dbgapi/\nPin: release a=experimental\nPin-Priority: 600\n"
)
APT_CONFIGURATION = """\
Dir::Etc {{ SourceList "{state}/sources.list"; Preferences "{state}/preferences"; }};
Dir::Etc {{ SourceParts "{state}/empty"; PreferencesParts "{state}/empty"; }};
Dir::State {{ Lists "{state}/lists"; status "{state}/status"; extended_states "{state}/extended"; }};
Dir::Cache {{ Archives "{state}/debs"; pkgcache ""; srcpkgcache ""; }};
Acquire {{ Languages "none"; Retries "3"; }};
APT::Sandbox::User "{user}";
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke;
"""
# Takes the root, pairs of a file and the place to mount it, "--" and the command.
ENTER_SCRIPT = """
root=$1
shift
ip link set lo up 2>/dev/null || true
while [ "$1" != -- ]; do
    mount --rbind "$1" "$root$2"
    shift 2
done
shift
exec chroot "$root" env -i -C /tmp HOME=/root PATH=/opt:/usr/bin LC_ALL=C "$@"
"""


@dataclass(frozen=True)
class Root:
    folder: Path
    wavetrap: Path

    def path(self, inner: str) -> Path:
        return self.folder / inner.lstrip("/")

    def command(self, work: Path, words: Sequence[str], replaced: Mapping[str, Path] | None = None) -> list[str]:
        """Runs `words` in the root, with `work` as /tmp, `wavetrap` on the path and no network but a loopback.

        `words` may start with NAME=VALUE. `replaced` names files of the root for which others stand in.
        """
        mounts = {"/proc": Path("/proc"), "/dev": Path("/dev"), "/sys": Path("/sys"), "/tmp": work}
        # The whole folder, since a build may keep its runtime library beside the executable.
        mounts["/opt"] = self.wavetrap.resolve().parent
        mounts |= replaced or {}
        pairs = [word for inner, outer in mounts.items() for word in (str(outer.resolve()), inner)]
        return ["unshare", "-rmn", "sh", "-euc", ENTER_SCRIPT, "sh", str(self.folder), *pairs, "--", *words]

    def provide(self, packages: Iterable[str]) -> None:
        """Unpacks those of the packages that are missing, with what they depend on."""
        for inner in ("/opt", "/proc", "/dev", "/sys", "/tmp", "/root/.cache"):
            self.path(inner).mkdir(parents=True, exist_ok=True)
        missing = [package for package in [*BASE_PACKAGES, *packages] if not self.stamp(package).exists()]
        if missing:
            print(f"unpacking into {self.folder}: {' '.join(missing)}", flush=True)
            self.download(missing)
            self.unpack(last=missing)

    @property
    def state(self) -> Path:
        return self.path("/var/setup")

    def stamp(self, package: str) -> Path:
        return self.state / "done" / package

    def configure_apt(self) -> Path:
        """Gives apt a state of its own, with the mirror that the machine uses."""
        for name in ("lists/partial", "debs/partial", "done", "empty"):
            (self.state / name).mkdir(parents=True, exist_ok=True)
        query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
        mirrors = subprocess.check_output(query, text=True).split()
        if not mirrors:
            raise SystemExit("apt knows no mirror of Debian; run `apt-get update` first")
        sources = [f"deb [signed-by={KEYRING}] {mirrors[0]} {suite} main\n" for suite in ("sid", "experimental")]
        (self.state / "sources.list").write_text("".join(sources))
        (self.state / "preferences").write_text(PREFERENCES)
        (self.state / "status").write_text("")
        (self.state / "apt.conf").write_text(APT_CONFIGURATION.format(state=self.state, user=getpass.getuser()))
        return self.state / "apt.conf"

    def download(self, packages: Sequence[str]) -> None:
        apt = ["apt-get", "-c", str(self.configure_apt())]
        subprocess.run([*apt, "-qq", "update"], check=True)
        plan = subprocess.check_output([*apt, "-s", "--no-install-recommends", "install", *packages], text=True)
        needed = [line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")]
        missing = [package for package in needed if not self.stamp(package).exists()]
        subprocess.run([*apt, "-qq", "download", *missing], cwd=self.state / "debs", check=True)

    def unpack(self, last: Sequence[str]) -> None:
        """The packages in `last` are stamped at the very end, so that an interrupted run is taken up again."""
        for name in ("bin", "sbin", "lib", "lib64"):
            self.path(f"/usr/{name}").mkdir(parents=True, exist_ok=True)
            if not self.path(name).is_symlink():
                self.path(name).symlink_to(f"usr/{name}")
        for archive in sorted((self.state / "debs").glob("*.deb")):
            script = 'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink -C "$2"'
            subprocess.run(["bash", "-o", "pipefail", "-c", script, "bash", archive, self.folder], check=True)
            package = archive.name.partition("_")[0]
            if package not in last:
                self.stamp(package).touch()
            archive.unlink()
        # The packages' scripts would have chosen a BLAS.
        choices = [f"/usr/lib/x86_64-linux-gnu/{name}\n" for name in ("openblas-pthread", "blas", "lapack")]
        self.path("/etc/ld.so.conf.d").mkdir(parents=True, exist_ok=True)
        self.path("/etc/ld.so.conf.d/blas.conf").write_text("".join(choices))
        subprocess.run(["unshare", "-r", "chroot", self.folder, "/sbin/ldconfig"], check=True)
        for package in last:
            self.stamp(package).touch()
