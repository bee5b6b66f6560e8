from tailrace._core.kernel import Kernel

class Resize(Kernel):
    def __init__(self, nearest: bool, align_corners: bool, half_pixel_centers: bool) -> None: ...

class CropAndResize(Kernel):
    def __init__(self, nearest: bool, outside_value: float) -> None: ...
