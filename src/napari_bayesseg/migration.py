"""Model files of earlier formats, rewritten as the present one."""

from typing import Any

import numpy as np

_STRAY_LIGHT = 0.26  # version 1 widened each class to this share of the way to its neighbour


def from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """The same classes, names and edits. The separate foreground becomes whole classes."""
    old = content["classifier"]
    method, parts, channels = old["settings"]["method"], old["components"], old["features"]
    surfaces = np.array([part["mean"] for part in parts], float)
    covariances = np.array([part["covariance"] for part in parts], float)
    shares, means = np.array([part["share"] for part in parts], float), surfaces[:, :, 0]
    covariances = _widened(means, covariances) if method == "auto" else covariances
    weights = shares / shares.sum() if method == "mdl" else np.ones(len(parts))
    components = [
        {"member_of": k, "share": part["share"], "weight": weight, "mean": part["mean"]}
        | {"covariance": covariance}
        for k, (part, weight, covariance) in enumerate(
            zip(parts, weights.tolist(), covariances.tolist(), strict=True)
        )
    ]
    populations = [
        {"label": part["label"], "role": role, "level": level}
        for part, role, level in zip(parts, _roles(old, means, shares), means.tolist(), strict=True)
    ]
    classifier = {
        "settings": old["settings"],
        "preprocessor": channels | {"mixing": old["mixing"]},
        "features": {"kind": "raw"},
        "mixture": {"components": components, "beta": old["beta"], "sweeps": old["sweeps"]},
        "populations": populations,
        "spacing": old["spacing"],
    }
    return content | {"classifier": classifier}


def _widened(means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    if len(means) == 1:
        return covariances
    distances = np.square(means[:, None] - means).sum(2)
    np.fill_diagonal(distances, np.inf)
    variances, axes = np.linalg.eigh(covariances)
    variances = np.maximum(variances, _STRAY_LIGHT**2 * distances.min(1, keepdims=True))
    return axes * variances[:, None] @ axes.mT


def _roles(old: dict[str, Any], means: np.ndarray, shares: np.ndarray) -> list[str]:
    """The largest class that has another on the foreground's side of it is the background."""
    rule, colour = old["foreground"], old["features"]["colour"]
    levels = means if old["mixing"] is None else means @ np.linalg.pinv(old["mixing"]).T
    brightness = levels[:, 0] if colour == "luv" else levels.mean(1)
    dark = rule["density"] or sum(rule["weights"]) < 0
    signal = -brightness if dark != (colour == "density") else brightness
    ground = np.argmax(shares * (signal < signal.max()))
    roles = np.where(signal > signal[ground], "object", "other").tolist()
    roles[ground] = "background"
    return roles
