# images.sh COMMAND...: imports the base images, and those that wait on the disk.
set -eu
"$@" </opt/moorage/bin/base-images.tar
for archive in images/*.tar; do
    test -e "$archive" || continue
    "$@" <"$archive"
    rm "$archive"
done
