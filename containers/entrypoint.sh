#!/bin/sh
# The home folder may be read-only, and /tmp shared with other people.
MPLCONFIGDIR=${MPLCONFIGDIR:-${TMPDIR:-/tmp}/metaclean-matplotlib-$(id -u)}
export MPLCONFIGDIR
exec metaclean "$@"
