"""The peer for COCO's twelve figures: hotcoco, as its manual has it. Usage: coco_peer.py TRUTH RESULTS bbox|segm"""

import json
import sys

from hotcoco import COCO, COCOeval

if __name__ == "__main__":
    truth = COCO(sys.argv[1])
    evaluation = COCOeval(truth, truth.loadRes(sys.argv[2]), sys.argv[3])
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    print(json.dumps(list(map(float, evaluation.stats))))
