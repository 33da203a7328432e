#!/bin/sh
# Runs as root while the image is built. Neither the project nor the volume is mounted yet.
set -eu
cd "$(dirname "$0")"
umask 022
prefix=/usr/local/lib/turnback

fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

"$PYTHON" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    fail "Turnback needs Python 3.11 or later with its venv module, and \`$PYTHON\` is not that" \
        'use an image that has it, list your Python feature in "overrideFeatureInstallOrder", or set the option "python"'

case $SOURCE in
"") set -- ./turnback-*.whl ;;
git+* | *://*.whl) set -- "$SOURCE" ;;
*://*) set -- "git+$SOURCE" ;;
/*) set -- "$SOURCE" ;;
*) set -- "./$SOURCE" ;; # Without the dot, pip would look the name up in an index.
esac
case $1 in
./* | /*)
    [ $# = 1 ] || fail "the feature's folder holds several wheels: $*" "keep only one"
    [ -e "$1" ] || fail "there is no $1 to install Turnback from" \
        "put its wheel in the feature's folder, or set the option \"source\" to a URL such as https://HOST/turnback.git"
    ;;
esac

"$PYTHON" -m venv --clear $prefix/venv
$prefix/venv/bin/python -m pip install --quiet --no-cache-dir "$1"
install -m 755 claim-volume.sh start.sh $prefix
install -D -m 755 turnback.sh /usr/local/bin/turnback
printf '%s\n' "$_REMOTE_USER" >$prefix/user
printf '%s\n' "$AGENTS" | tr , ' ' >$prefix/agents

# A new volume copies this mode. The user's id is not known yet, since it is later matched to the host's.
install -d -m 1777 /var/lib/turnback
