"""Pages and video, made from traces and sweep results."""

from segue.report.page import write_page
from segue.report.video.animation import write_animation
from segue.report.video.diagram import write_pipeline

__all__ = ["write_animation", "write_page", "write_pipeline"]
