#!/bin/sh
# Installed as `turnback`. A login through ssh or su lacks the container's variables, and needs this one.
export TURNBACK_HOME="${TURNBACK_HOME:-/var/lib/turnback/home}"
exec /usr/local/lib/turnback/venv/bin/turnback "$@"
