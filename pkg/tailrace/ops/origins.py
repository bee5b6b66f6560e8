"""Where the best-known ops come from that are not part of TensorFlow's own inference, and so not built in."""

_PREFIXES = {
    "TensorFlow Decision Forests": ("SimpleML",),
    "TensorFlow Text": (
        "TFText>", "Sentencepiece", "Wordpiece", "FastWordpiece", "FastBertNormalize", "RegexSplitWithOffsets",
        "NormalizeUTF8", "CaseFoldUTF8", "WhitespaceTokenize", "UnicodeScriptTokenize", "SentenceFragments",
        "SplitMergeTokenize", "ConstrainedSequence", "FindSourceOffsets",
    ),
    "TensorFlow Addons": ("Addons>",),
    "TensorFlow I/O": ("IO>",),
    "ScaNN": ("Scann>",),
    "a JAX export, which holds compiled StableHLO": ("XlaCallModule",),
    "cuDNN's training, for GPUs only": ("Cudnn",),
    "a Python function in the program that made the model": ("PyFunc", "EagerPyFunc"),
}  # fmt: skip


def origin(op: str) -> str:
    """A clause for a message, or nothing."""
    return next((f", from {source}" for source, prefixes in _PREFIXES.items() if op.startswith(prefixes)), "")
