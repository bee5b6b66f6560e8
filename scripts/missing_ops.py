"""List the ops that TensorFlow runs on a CPU and tailrace lacks, by family. It needs TensorFlow.

It fails if one is in no family: build that op, or state here why it stays out. docs/ops.md shows the families.
"""

import re
import sys
import textwrap
from collections import defaultdict
from typing import NamedTuple

from tailrace.ops.index import MODULES


class Family(NamedTuple):
    title: str
    reason: str
    patterns: str  # regular expressions for whole names, in which * stands for any text

    def has(self, name: str) -> bool:
        return any(re.fullmatch(pattern.replace("*", ".*"), name) for pattern in self.patterns.split())


# An op belongs to the first family that has it.
FAMILIES = [
    Family(
        "oneDNN's ops",
        "TensorFlow puts them in at run time, or Intel's quantiser does, in a layout of that library's.",
        """_Mkl* __Mkl* *Quantized*And* QuantizedConv2DWithBias QuantizedConv2DPerChannel QuantizedDepthwise*
        QuantizedConcatV2 QuantizedMatMulWithBias Requantiz*PerChannel""",
    ),
    Family("TensorFlow's internals", "Its runtime adds them after loading. They are not saved.", "_* Copy CopyHost"),
    Family(
        "Optimisers and samplers",
        "They serve training only.",
        """*Apply* *Accumulator* Sdca* NegTrain Skipgram *CandidateSampler ComputeAccidentalHits KMC2* Kmeans*
        NearestNeighbors GenerateVocabRemapping LoadAndRemapMatrix StochasticCastToInt""",
    ),
    Family(
        "Other gradients",
        "Second derivatives, and those of ops that saliency maps rarely pass through, serve training.",
        "*Grad(|V2|V3|ient|With*|A|Boxes|Image) *Backprop* TensorListPushBackBatch Stack(|Close|Pop|Push)",
    ),
    Family(
        "Random initialisers and augmentation",
        "They prepare weights and training data: parameterised truncated normals, and `RandomCrop`.",
        "*ParameterizedTruncatedNormal RandomCrop",
    ),
    Family(
        "Input pipelines",
        "Datasets that read files or use a service feed training. Those above run in a signature.",
        """*Dataset* *Iterator* *MemoryCache *SeedGenerator *StatsAggregator* *ThreadPoolHandle *ompressElement
        DummyIterationCounter ComputeBatchSize GetElementAtIndex GetOptions WindowOp""",
    ),
    Family(
        "Queues and staging",
        "They wait for other threads of a training session.",
        """*Queue* Barrier* Stage* Unstage Map(Clear|IncompleteSize|Peek|Size|Stage|Unstage*) OrderedMap* Batch
        Unbatch *TensorsMap *Mutex* *SessionHandle* *SessionTensor""",
    ),
    Family(
        "Summaries and debugging",
        "They write logs for TensorBoard, a debugger or a calibration.",
        "*Summary* ImportEvent Debug* DumpTensor CalibrationStatisticsSaver CustomAggregator Abort",
    ),
    Family(
        "Files",
        "A model may not browse the host's files, or write any.",
        """*Reader *ReaderV2 Reader* RecordInput MatchingFiles ImmutableConst ShardedFile* DistributedSave
        FileSystemSetConfiguration""",
    ),
    Family(
        "Distribution and devices",
        "They need other processes, or an accelerator.",
        """Collective* *Rpc* *TPU* Send Recv RemoteCall SyncDevice CheckPinned Xla(Send|Recv|ReplicaId|Spmd*)""",
    ),
    Family(
        "Python callbacks",
        "The function is not in the file, so TensorFlow cannot load them either.",
        "*PyFunc*",
    ),
    Family(
        "XLA's programs",
        "`XlaCallModule` holds StableHLO, which needs a compiler. The other ops run only under XLA.",
        "Xla*",
    ),
    Family(
        "Uniform quantisation",
        "TensorFlow's experimental quantiser writes this arithmetic, for XLA to compile.",
        "Uniform*uantize*",
    ),
    Family(
        "Withdrawn ops",
        "Early releases of TensorFlow 1 replaced them with ops that are built in.",
        """MatrixExponential RefSelect
        TensorArray(|Close|Concat|Gather|Pack|Read|Scatter|Size|Split|Unpack|Write)""",
    ),
    Family(
        "Raw ops",
        "No public `tf.*` function emits them: CSR matrices, tensor maps, TF Lite's audio front end.",
        "*CSRSparseMatrix* SparseMatrix* *TensorMap TensorMap* AudioMicrofrontend CompositeTensorVariant*",
    ),
    Family(
        "Large dependencies",
        "`DecodeJxl` needs a codec, and `SobolSample` a table of 21,200 polynomials, that few models would use.",
        "DecodeJxl SobolSample",
    ),
    Family(
        "TensorFlow's tests",
        "They exist for its own test suite.",
        """ConstructionFails DevicePlacementOp DtypeWithDefaultOp Fact GetDeadline GraphDefVersion KernelLabel* Old
        IsResourceHandleRefCounting IsTensorFloat32Enabled MakeWeakResourceHandle Resource(Create|Initialized|Using)Op
        Sleep*Op StubResourceHandleOp TestAttr""",
    ),
]


def family_of(name: str) -> Family | None:
    return next((family for family in FAMILIES if family.has(name)), None)


def missing_ops() -> list[str]:
    from tensorflow.python.framework.kernels import get_all_registered_kernels

    theirs = {kernel.op for kernel in get_all_registered_kernels().kernel if kernel.device_type in ("CPU", "DEFAULT")}
    return sorted(theirs.difference(*(names.split() for names in MODULES.values())))


def main() -> None:
    members = defaultdict(list)
    for name in missing_ops():
        members[family_of(name)].append(name)
    for family in FAMILIES:
        print(f"{family.title} ({len(members[family])}). {family.reason}")
        print(textwrap.indent(textwrap.fill(" ".join(members[family]), 116), "    "), end="\n\n")
    if members[None]:
        sys.exit(f"These ops are missing for no stated reason: {' '.join(members[None])}")


if __name__ == "__main__":
    main()
