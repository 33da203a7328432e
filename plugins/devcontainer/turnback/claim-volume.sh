#!/bin/sh
# The container's entrypoint. It gives the history to the user, whose id may have changed with a rebuild.
if [ "$(id -u)" = 0 ]; then
    user=$(cat /usr/local/lib/turnback/user)
    mkdir -p -m 700 /var/lib/turnback/home
    # The folder itself comes last, because start.sh runs at the same time and waits for that.
    find /var/lib/turnback/home -depth ! -user "$user" -exec chown -h "$user" {} +
fi
exec "$@"
