"""The machine: devices, the mesh, hosts, signals, compiler options and the allocator."""
