#!/bin/sh
# Runs as the user, in the project's folder, each time the container starts. A new container runs it once more
# before that, since an editor lets the user in while the project's own setup commands are still running.
home=/var/lib/turnback/home

tries=100
until mkdir -p -m 700 $home 2>/dev/null && [ -O $home ]; do
    if [ $((tries -= 1)) = 0 ]; then
        echo "error: Turnback records nothing, because $home does not belong to $(id -un)" >&2
        echo "hint: as root in the container, run /usr/local/lib/turnback/claim-volume.sh; then run $0" >&2
        exit 1
    fi
    sleep 0.1
done

# A rebuild empties the home folder, and the agents' settings with it. The list is meant to split into words.
turnback hooks install --yes $(cat /usr/local/lib/turnback/agents)
# The first snapshot of a shared folder is slow, so it is taken before the first prompt.
turnback watch
# Both commands report their own errors. A failure here would cancel the project's own start commands.
exit 0
