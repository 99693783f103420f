"""What the kernels take and return. Plain torch, shared by the native code and the reference."""
