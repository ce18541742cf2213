"""Defenses that a victim may train with, one file each."""
