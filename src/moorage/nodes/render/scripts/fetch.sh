# fetch.sh [FOLDER PROGRAM URL CHECKSUMS]...: gets each program that the image lacks, alone or in an archive of several.
set -euo pipefail
case $(uname -m) in
aarch64) architecture=arm64 ;;
*) architecture=amd64 ;;
esac
get() { curl --silent --show-error --fail --location --retry 3 --connect-timeout 30 "$@"; }

while (($#)); do
    folder=$1 program=$2 url=${3//ARCHITECTURE/$architecture} sums=${4//ARCHITECTURE/$architecture}
    shift 4
    if test -x "$folder/$program"; then continue; fi
    echo "Fetching $url"
    scratch=$folder/.fetching
    rm -rf "$scratch"
    mkdir -p "$scratch/programs"
    get --output "$scratch/download" "$url"
    get --output "$scratch/sums" "$sums"
    read -r sum _ < <(sha256sum "$scratch/download")
    if ! grep -qw "$sum" "$scratch/sums"; then
        echo "$url does not have the checksum that $sums gives" >&2
        exit 1
    fi
    case $url in
    *.tgz | *.tar.gz) tar --extract --gzip --no-same-owner --file "$scratch/download" --directory "$scratch/programs" ;;
    *) install -m 755 "$scratch/download" "$scratch/programs/$program" ;;
    esac
    # The program that is looked for comes last, so an attempt that was cut short is made again.
    find "$scratch/programs" -type f -perm -100 ! -name "$program" -exec mv -t "$folder" {} +
    find "$scratch/programs" -type f -name "$program" -exec mv -t "$folder" {} +
    rm -rf "$scratch"
    test -x "$folder/$program"
done
