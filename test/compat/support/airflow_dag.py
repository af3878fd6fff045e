"""Submits Spark's example in cluster mode, and follows it through YARN's REST API."""

import os

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG
from requests.auth import HTTPBasicAuth

with DAG("spark"):
    SparkSubmitOperator(
        task_id="pi",
        application=os.environ["APPLICATION"],
        yarn_track_via_rm_api=True,
        yarn_rm_auth=HTTPBasicAuth("ana", os.environ["CREEL_TOKEN"]),
    )
