"""What a render takes and returns. Plain torch, shared by the native renderer and the reference."""
