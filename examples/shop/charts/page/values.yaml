text: Hello
replicas: 1
# Other Services that its test must reach.
needs: []
# Every local node has this one.
image: localhost/busybox:1
