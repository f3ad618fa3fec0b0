"""Convolutions of real networks, with a bias and a fused ReLU."""

from .suite import Suite, problems

RESNET50 = """
ic3ih224oc64kh7sh2ph3 ic64ih56oc256kh1n*4 ic64ih56oc64kh1 ic64ih56oc64kh3ph1n*3
ic256ih56oc64kh1n*2 ic256ih56oc512kh1sh2 ic256ih56oc128kh1 ic128ih56oc128kh3sh2ph1
ic128ih28oc512kh1n*4 ic512ih28oc128kh1n*3 ic128ih28oc128kh3ph1n*3 ic512ih28oc1024kh1sh2
ic512ih28oc256kh1 ic256ih28oc256kh3sh2ph1 ic256ih14oc1024kh1n*6 ic1024ih14oc256kh1n*5
ic256ih14oc256kh3ph1n*5 ic1024ih14oc2048kh1sh2 ic1024ih14oc512kh1 ic512ih14oc512kh3sh2ph1
ic512ih7oc2048kh1n*3 ic2048ih7oc512kh1n*2 ic512ih7oc512kh3ph1n*2
"""
VGG16 = """
ic3ih224oc64kh3ph1 ic64ih224oc64kh3ph1 ic64ih112oc128kh3ph1 ic128ih112oc128kh3ph1
ic128ih56oc256kh3ph1 ic256ih56oc256kh3ph1n*2 ic256ih28oc512kh3ph1 ic512ih28oc512kh3ph1n*2
ic512ih14oc512kh3ph1n*3
"""
MOBILENET = """
ic3ih224oc32kh3sh2ph1 g32ic32ih112oc32kh3ph1 ic32ih112oc64kh1 g64ic64ih112oc64kh3sh2ph1
ic64ih56oc128kh1 g128ic128ih56oc128kh3ph1 ic128ih56oc128kh1 g128ic128ih56oc128kh3sh2ph1
ic128ih28oc256kh1 g256ic256ih28oc256kh3ph1 ic256ih28oc256kh1 g256ic256ih28oc256kh3sh2ph1
ic256ih14oc512kh1 g512ic512ih14oc512kh3ph1n*5 ic512ih14oc512kh1n*5 g512ic512ih14oc512kh3sh2ph1
ic512ih7oc1024kh1 g1024ic1024ih7oc1024kh3ph1 ic1024ih7oc1024kh1
"""
OTHER_NETWORKS = """
ic80ih73oc192kh3ninception ic48ih35oc64kh5ph2ninception ic288ih35oc384kh3sh2ninception
ic160ih17iw17oc160kh1kw7ph0pw3ninception ic160ih17iw17oc192kh7kw1ph3pw0ninception
ic1280ih8oc320kh1ninception
g32ic128ih56oc128kh3ph1nresnext g32ic256ih28oc256kh3ph1nresnext g32ic512ih28oc512kh3sh2ph1nresnext
g96ic96ih56oc96kh7ph3nconvnext g384ic384ih14oc384kh7ph3nconvnext ic192ih28oc384kh2sh2nconvnext
g240ic240ih28oc240kh5ph2nefficientnet ic144ih56oc24kh1nefficientnet
ic256ih33oc256kh3dh1ph2ndilated ic512ih33oc128kh3dh5ph6ndilated
ic1iw16000oc512kw10sw5naudio ic80iw3000oc384kw3pw1naudio ic128iw2048oc128kw3dw7pw8naudio
ic32id16ih28iw28oc64kd3kh3kw3pd1ph1pw1nvideo ic3id8ih112iw112oc64kd3kh7kw7sh2sw2pd1ph3pw3nvideo
ic3ih224oc768kh16sh16npatches ic3ih224oc96kh4sh4npatches
ic58ih28oc58kh1nodd ic37ih45oc51kh3ph1nodd ic256ih26oc255kh1nodd ic64ih128oc3kh3ph1nodd
"""
GROUPS_OF_8 = """
g32ic256ih28oc256kh3ph1nresnext g32ic256ih56oc256kh3sh2ph1nresnext g7ic56ih28oc56kh3ph1nregnet
g19ic152ih14oc152kh3ph1nregnet g46ic368ih7oc368kh3ph1nregnet
"""

INFERENCE = "--dir=FWD_I --bia-dt=f32 --attr-post-ops=relu "
_INT8 = INFERENCE + "--dt=u8:s8:u8 --attr-scales=src:common+wei:per_oc+dst:common "


def _network(title: str, text: str, target: float, floor: float | None = None) -> Suite:
    return Suite(title, problems("conv", text), target, floor, is_network=True)


SUITES = {
    "resnet50": _network("ResNet-50 convolutions", INFERENCE + RESNET50, 1.2, 0.7),
    "resnet50-b8": _network(
        "ResNet-50 convolutions, batch 8", f"--mb=8 {INFERENCE}{RESNET50}", 1.25, 0.7
    ),
    "vgg16": _network("VGG-16 convolutions", INFERENCE + VGG16, 2.2, 0.7),
    "mobilenet": _network("MobileNet convolutions", INFERENCE + MOBILENET, 1.05, 0.7),
    "others": Suite(
        "Other networks' convolutions", problems("conv", INFERENCE + OTHER_NETWORKS), 1.1, 0.7
    ),
    "resnet50-int8": _network("ResNet-50 convolutions, int8", _INT8 + RESNET50, 1.0, 0.6),
    "mobilenet-int8": _network("MobileNet convolutions, int8", _INT8 + MOBILENET, 0.95, 0.6),
    "others-int8": Suite(
        "Other networks' convolutions, int8", problems("conv", _INT8 + OTHER_NETWORKS), 1.1, 0.6
    ),
    "groups-int8": Suite(
        "Groups of 8 channels, int8", problems("conv", _INT8 + GROUPS_OF_8), 0.8, 0.6
    ),
    "resnet50-bf16": _network(
        "ResNet-50 convolutions, bf16", f"--dt=bf16 {INFERENCE}{RESNET50}", 1.0
    ),
    "creation": Suite(
        "Creating a convolution, uncached",
        problems("conv", INFERENCE + RESNET50),
        1.3,
        is_network=True,
        time_creation=True,
    ),
    "backward-data": _network("ResNet-50 backward data", f"--mb=4 --dir=BWD_D {RESNET50}", 1.1),
    "backward-weights": _network(
        "ResNet-50 backward weights", f"--mb=4 --dir=BWD_WB {RESNET50}", 1.0
    ),
}
