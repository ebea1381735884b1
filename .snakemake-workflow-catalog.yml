usage:
  mandatory-flags:
    desc: One job at a time on each GPU; without one, the same command runs on the CPU.
    flags: --resources gpu=1
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
