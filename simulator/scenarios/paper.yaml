# The set-up of Ziiatdinov, Farsian, Schillirò and Distefano (arXiv:2507.19505) as a stream: in each 1200 s, one
# Gaussian burst 0.4° off axis that peaks in the central 800 s. The paper gives no widths; 10 to 100 s is our choice.
# Each burst has a field of its own, far from the known sources.
version: 1
repeat: 3
streams:
  - name: paper
    pointings:
      - {ra: 140, dec: 25, duration_s: 1200}
      - {ra: 150, dec: 30, duration_s: 1200}
      - {ra: 160, dec: 25, duration_s: 1200}
      - {ra: 170, dec: 20, duration_s: 1200}
    random_bursts:
      every_s: 1200
      peak_s: [200, 1000]
      sigma_s: [10, 100]
      flux: [0.1, 3]
      offset_deg: [0.4, 0.4]
