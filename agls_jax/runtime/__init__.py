"""The machine: devices, the mesh, hosts, signals, dispatch, compiler options and the allocator."""
