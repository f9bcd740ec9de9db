"""Box files: tables, JSON, COCO, YOLO and Pascal VOC."""
