"""A lab offers a tumour classifier, and a clinic uses it without showing the lab its patients.

This needs scikit-learn and skl2onnx.
"""

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hearth

features, diagnoses = load_breast_cancer(return_X_y=True)
training, patients, known, _ = train_test_split(
    features.astype(np.float32), diagnoses, random_state=0
)

# The lab's side.
pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(training, known)
print(hearth.connect().publish_model("tumours", to_onnx(pipeline, training[:1]), training))

# The clinic's side.
prediction = hearth.connect().model("tumours").predict(patients)
same = np.sum(prediction["output_label"] == pipeline.predict(patients))
print(f"as scikit-learn has it: {same} of {len(patients)}")
