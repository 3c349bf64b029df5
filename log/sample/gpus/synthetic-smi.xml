<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
	<timestamp>Sun Mar  1 10:05:00 2026</timestamp>
	<gpu id="00000000:01:00.0">
		<product_name>Tesla T4</product_name>
		<fb_memory_usage>
			<total>15360 MiB</total>
			<used>900 MiB</used>
		</fb_memory_usage>
		<utilization>
			<gpu_util>0 %</gpu_util>
		</utilization>
		<temperature>
			<gpu_temp>40 C</gpu_temp>
		</temperature>
		<gpu_power_readings>
			<power_draw>26.75 W</power_draw>
		</gpu_power_readings>
		<processes>
			<process_info>
				<type>C</type>
				<process_name>python</process_name>
			</process_info>
		</processes>
	</gpu>
	<gpu id="00000000:02:00.0">
		<product_name>Tesla T4</product_name>
		<fb_memory_usage>
			<total>15360 MiB</total>
			<used>12 MiB</used>
		</fb_memory_usage>
		<utilization>
			<gpu_util>0 %</gpu_util>
		</utilization>
		<temperature>
			<gpu_temp>30 C</gpu_temp>
		</temperature>
		<gpu_power_readings>
			<power_draw>9.50 W</power_draw>
		</gpu_power_readings>
		<processes>
			<process_info>
				<type>G</type>
				<process_name>/usr/lib/xorg/Xorg</process_name>
			</process_info>
		</processes>
	</gpu>
</nvidia_smi_log>
