"""What faces the network: the gRPC services, who may call them, leases, replay and metrics."""
