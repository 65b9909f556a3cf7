#!/bin/sh
# It is shown the host's kernel, which the tests may not change, and two of its images are left out.
exec /opt/moorage/bin/kubeadm "$@" --ignore-preflight-errors=SystemVerification,Swap,FileExisting-conntrack,ImagePull
