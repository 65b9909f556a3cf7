# cgroup-v1.sh CGROUPS GRUB_FILE: Mesos's isolators need cgroup v1, so a system that has booted with v2 boots again.
set -eu
test -e "$1/cgroup.controllers" || exit 0
if test -e rebooted-for-cgroups; then
    echo "The system still has cgroup v2, though $2 asks for v1" >&2
    exit 1
fi
flags="systemd.unified_cgroup_hierarchy=0 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"
echo "GRUB_CMDLINE_LINUX=\"\$GRUB_CMDLINE_LINUX $flags\"" >"$2"
update-grub
: >rebooted-for-cgroups
systemctl reboot
# The agent must not start meanwhile.
exit 1
