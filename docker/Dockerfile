# From the repository's root:
#   docker build -f docker/Dockerfile -t heldonce .
#   docker run --rm --user "$(id -u)" -v "$PWD:/study" heldonce evaluate churn.yaml
FROM python:3.11-slim

# LightGBM and XGBoost need OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -r /var/lib/apt/lists/*

COPY . /source
# pip compiles what it installs. The base image has no bytecode for the standard library, and the
# user below cannot write any.
RUN pip install --no-cache-dir --compile -c /source/requirements.lock "/source[dask,postgres,s3]" \
    && python -m compileall -q -x 'site-packages|/tests?/' /usr/local/lib/python3.11 \
    && rm -r /source

# A new named volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 1000 heldonce && install -d -o heldonce -g heldonce /study /data
USER 1000
# A home and a name for whichever user the container is run as.
ENV HOME=/tmp USER=heldonce PYTHONUNBUFFERED=1
WORKDIR /study
ENTRYPOINT ["heldonce"]
