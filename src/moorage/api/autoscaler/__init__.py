"""The gRPC service that cluster-autoscaler's provider `externalgrpc` calls."""
