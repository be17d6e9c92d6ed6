"""GIFs and MP4s, drawn with Pillow and encoded by FFmpeg."""
