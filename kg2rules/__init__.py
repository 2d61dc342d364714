"""Knowledge graph completion with monotonic GNNs, explained by Datalog rules.

Names load when first used, so that a query never waits for torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
