"""What AES-GCM and ChaCha20-Poly1305 share: each is a keystream, and a polynomial that many teams can add to."""
