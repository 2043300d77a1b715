"""The Python that does what the Objects widget's controls ask for."""

from dataclasses import asdict
from typing import Any

from ...errors import InputError
from ...objects.settings import AnalysisSettings
from ..common.layers import record_of
from ..common.panel import open_widget
from ..segment.code import image_code, keyword_code, layer_code, result_lines, script
from ..segment.widget import SegmentWidget
from .channels import with_all_channels
from .job import ObjectRequest


def python_chain(request: ObjectRequest, viewer: Any, painted: Any = None) -> str:
    """Lines for napari's console. `painted` is the layer of objects, if the user has changed it."""
    lines, source = [], request.source
    labels, region = f"bs.region_labels({layer_code(painted or request.layer)}, field)", []
    keywords: dict[str, Any] = {"numbered": True} if painted or request.numbered else {}
    if request.result is not None:
        segment, record = open_widget(viewer, SegmentWidget), record_of(request.layer)
        if segment is None or record is None or segment.results.outcome is not record.owner:
            raise InputError(
                f"The code starts with the settings of Segment. Choose {source.layer.name!r} there."
            )
        segmenting = segment.request_on_show()
        source = segmenting.source
        if painted is None:
            lines, labels = result_lines(segmenting, viewer), "result"
            keywords |= {"classes": request.classes} if request.classes else {}
            if request.painted is not None:
                corrected = f"bs.region_labels({layer_code(request.layer)}, image)"
                lines.append(f"result = result.with_labels({corrected})")
        elif request.result.mask is not None:
            lines, region = result_lines(segmenting, viewer), ["mask=result.mask"]
    usual = asdict(AnalysisSettings())
    keywords |= {n: value for n, value in asdict(request.settings).items() if value != usual[n]}
    also = [layer for layer in request.also if layer not in source.layers]
    arguments = [labels, "field", *region, *keyword_code(keywords)]
    return script(
        *lines,
        f"field = {image_code(with_all_channels(source, also))}",
        f"found = bs.analyse_objects({', '.join(arguments)})",
        "print(found.table)",
    )
